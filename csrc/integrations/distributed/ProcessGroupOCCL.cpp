#include "integrations/distributed/ProcessGroupOCCL.h"

#include "integrations/distributed/Arguments.h"
#include "integrations/distributed/Calls.h"
#include "integrations/distributed/Communicator.h"
#include "runtime/Device.h"

namespace openreg::distributed {
namespace {

/// Turns torch's entry points into `Call`s. Those that newer versions have renamed go by their
/// older names, to which the newer ones forward.
class ProcessGroupOCCL final : public c10d::Backend {
 public:
  using Handle = c10::intrusive_ptr<c10d::Work>;
  using Lists = std::vector<Tensors>;

  ProcessGroupOCCL(
      c10::intrusive_ptr<Backend> gloo,
      std::string name,
      std::vector<uint64_t> members,
      Timeout timeout,
      Connect connect)
      : Backend(gloo->getRank(), gloo->getSize()),
        calls_{rank_, size_},
        options_(c10::make_intrusive<Options>("occl", timeout)),
        connect_(connect),
        communicator_(std::move(gloo), std::move(name)) {
    options_->global_ranks_in_group = std::move(members);
  }

  // NOLINTNEXTLINE(readability-const-return-type): torch's signature.
  const std::string getBackendName() const override {
    return options_->backend;
  }

  c10::intrusive_ptr<Options> getBackendOptions() override {
    return options_;
  }

  void setTimeout(Timeout timeout) override {
    options_->timeout = timeout;
  }

  Handle broadcast(Tensors& tensors, const c10d::BroadcastOptions& opts) override {
    return one(opts, [&] { return calls_.broadcast(only(tensors), opts.rootRank); });
  }

  Handle allreduce(Tensors& tensors, const c10d::AllreduceOptions& opts) override {
    return one(opts, [&] { return calls_.allReduce(only(tensors), opts.reduceOp); });
  }

  Handle allreduce_coalesced(
      Tensors& tensors, const c10d::AllreduceCoalescedOptions& opts) override {
    return many(opts, tensors.size(), [&](size_t i) {
      return calls_.allReduce(tensors[i], opts.reduceOp);
    });
  }

  Handle reduce(Tensors& tensors, const c10d::ReduceOptions& opts) override {
    return one(opts, [&] { return calls_.reduce(only(tensors), opts.reduceOp, opts.rootRank); });
  }

  Handle allgather(Lists& out, Tensors& in, const c10d::AllgatherOptions& opts) override {
    return one(opts, [&] { return calls_.allGather(only(out), only(in)); });
  }

  Handle _allgather_base(
      at::Tensor& out, at::Tensor& in, const c10d::AllgatherOptions& opts) override {
    return one(opts, [&] { return calls_.allGather(out, in); });
  }

  /// `out` has a list for each rank, like that rank's `in`.
  Handle allgather_coalesced(Lists& out, Tensors& in, const c10d::AllgatherOptions& opts) override {
    return many(opts, in.size(), [&](size_t i) {
      Tensors column;
      for (const Tensors& row : out) {
        checkPaired(row, in);
        column.push_back(row[i]);
      }
      return calls_.allGather(column, in[i]);
    });
  }

  Handle allgather_into_tensor_coalesced(
      Tensors& out, Tensors& in, const c10d::AllgatherOptions& opts) override {
    checkPaired(out, in);
    return many(opts, in.size(), [&](size_t i) { return calls_.allGather(out[i], in[i]); });
  }

  Handle reduce_scatter(Tensors& out, Lists& in, const c10d::ReduceScatterOptions& opts) override {
    return one(opts, [&] { return calls_.reduceScatter(only(out), only(in), opts.reduceOp); });
  }

  Handle _reduce_scatter_base(
      at::Tensor& out, at::Tensor& in, const c10d::ReduceScatterOptions& opts) override {
    return one(opts, [&] { return calls_.reduceScatter(out, in, opts.reduceOp); });
  }

  Handle reduce_scatter_tensor_coalesced(
      Tensors& out, Tensors& in, const c10d::ReduceScatterOptions& opts) override {
    checkPaired(out, in);
    return many(opts, in.size(), [&](size_t i) {
      return calls_.reduceScatter(out[i], in[i], opts.reduceOp);
    });
  }

  Handle gather(Lists& out, Tensors& in, const c10d::GatherOptions& opts) override {
    return one(opts, [&] {
      return calls_.gather(out.empty() ? Tensors() : only(out), only(in), opts.rootRank);
    });
  }

  // NOLINTNEXTLINE(modernize-use-override): only newer versions of torch declare it.
  Handle gather_into_tensor(at::Tensor& out, at::Tensor& in, const c10d::GatherOptions& opts) {
    return one(opts, [&] { return calls_.gather(out, in, opts.rootRank); });
  }

  Handle scatter(Tensors& out, Lists& in, const c10d::ScatterOptions& opts) override {
    return one(opts, [&] {
      return calls_.scatter(only(out), in.empty() ? Tensors() : only(in), opts.rootRank);
    });
  }

  Handle alltoall(Tensors& out, Tensors& in, const c10d::AllToAllOptions& opts) override {
    return one(opts, [&] { return calls_.allToAll(out, in); });
  }

  Handle alltoall_base(
      at::Tensor& out,
      at::Tensor& in,
      std::vector<int64_t>& outRows,
      std::vector<int64_t>& inRows,
      const c10d::AllToAllOptions& opts) override {
    return one(opts, [&] { return calls_.allToAll(out, in, outRows, inRows); });
  }

  // NCCL ignores tags too.
  Handle send(Tensors& tensors, int peer, int /*tag*/) override {
    return one(MessageOptions(), [&] { return calls_.send(only(tensors), peer); });
  }

  Handle recv(Tensors& tensors, int peer, int /*tag*/) override {
    return one(MessageOptions(), [&] { return calls_.receive(only(tensors), peer); });
  }

  Handle barrier(const c10d::BarrierOptions& opts) override {
    return one(opts, [&] {
      if (!opts.device_ids.empty()) {
        return Calls::barrier(resolveDevice(opts.device_ids.front()));
      }
      return Calls::barrier(
          bound_device_id_ ? bound_device_id_->index() : communicator_.lastDevice());
    });
  }

  bool supportsSplitting() const override {
    return true;
  }

  /// `ranks` are this group's. Null if this process is not among them.
  c10::intrusive_ptr<Backend> split(
      const c10::intrusive_ptr<c10d::Store>& store,
      const std::vector<int>& ranks,
      const c10::intrusive_ptr<Options>& opts) override {
    std::vector<uint64_t> members;
    for (const int rank : ranks) {
      TORCH_CHECK_VALUE(
          0 <= rank && rank < size_, "occl cannot split rank ", rank, " from a group of ", size_);
      members.push_back(options_->global_ranks_in_group[rank]);
    }
    const auto own = std::ranges::find(ranks, rank_);
    return own == ranks.end() ? nullptr
                              : connect_(store, own - ranks.begin(), members, opts->timeout);
  }

  bool supportsCoalescing() const override {
    return true;
  }

  void startCoalescing() override {
    batch_.emplace();
  }

  Handle endCoalescing() override {
    TORCH_CHECK(batch_, "occl: no batch of calls has been started");
    return submit(*std::exchange(batch_, std::nullopt), /*async=*/true);
  }

  void setSequenceNumberForGroup() override {} // Every rank counts from zero.

  uint64_t getSequenceNumberForGroup() override {
    return communicator_.collectiveCount();
  }

  c10d::ErrorType getError() override {
    return communicator_.hasFailed() ? c10d::ErrorType::COMM_ERROR : c10d::ErrorType::SUCCESS;
  }

  void waitForPendingWorks() override {
    communicator_.finish(Communicator::Patience::ForAll);
  }

  void shutdown() override {
    communicator_.finish(Communicator::Patience::ForAwaited);
  }

  void abort() override {
    communicator_.abort("It was aborted.");
  }

 private:
  struct MessageOptions {
    Timeout timeout = c10d::kUnsetTimeout;
    bool asyncOp = true;
  };

  static void checkPaired(const Tensors& out, const Tensors& in) {
    TORCH_CHECK_VALUE(
        out.size() == in.size(), "occl needs an output for each of the ", in.size(),
        " inputs, but got ", out.size());
  }

  template <typename CallOptions, typename Make>
  Handle one(const CallOptions& opts, const Make& make) {
    return many(opts, 1, [&](size_t /*index*/) { return make(); });
  }

  /// Checks all the calls before it launches any. A bad one ends an open batch, which torch would
  /// leave open, to swallow every later call.
  template <typename CallOptions, typename Make>
  Handle many(const CallOptions& opts, size_t count, const Make& make) {
    std::optional<std::vector<Call>> batch = batch_ ? std::exchange(batch_, {}) : std::nullopt;
    std::vector<Call> calls = batch ? std::move(*batch) : std::vector<Call>();
    for (size_t i = 0; i < count; ++i) {
      calls.emplace_back(make(i)).timeout = opts.timeout;
    }
    if (batch) {
      batch_ = std::move(calls);
      return nullptr;
    }
    return submit(std::move(calls), opts.asyncOp);
  }

  Handle submit(std::vector<Call> calls, bool async) {
    calls_.pairOwnMessages(calls);
    return communicator_.run(std::move(calls), async, options_->timeout);
  }

  const Calls calls_;
  const c10::intrusive_ptr<Options> options_;
  const Connect connect_;
  Communicator communicator_;
  /// The calls since `startCoalescing`. As with NCCL, no other thread may use the group meanwhile.
  std::optional<std::vector<Call>> batch_;
};

} // namespace

c10::intrusive_ptr<c10d::Backend> makeBackend(
    c10::intrusive_ptr<c10d::Backend> gloo,
    std::string name,
    std::vector<uint64_t> members,
    Timeout timeout,
    Connect connect) {
  return c10::make_intrusive<ProcessGroupOCCL>(
      std::move(gloo), std::move(name), std::move(members), timeout, connect);
}

void finishGroups(bool failing) {
  using enum Communicator::Patience;
  Communicator::finishAll(failing ? None : ForAwaited);
}

} // namespace openreg::distributed
