#include "integrations/distributed/Transport.h"

#include <algorithm>
#include <cstring>
#include <set>

namespace openreg::distributed {
namespace {

/// Gloo knows few dtypes, and moving data needs none.
std::vector<at::Tensor> asBytes(const at::Tensor& contiguous) {
  return {
      at::from_blob(contiguous.data_ptr(), {static_cast<int64_t>(contiguous.nbytes())}, at::kByte)};
}

/// Both are contiguous.
bool overlap(const at::Tensor& a, const at::Tensor& b) {
  const auto* first = static_cast<const char*>(a.const_data_ptr());
  const auto* second = static_cast<const char*>(b.const_data_ptr());
  return a.numel() > 0 && b.numel() > 0 && first < second + b.nbytes() &&
      second < first + a.nbytes();
}

/// Transfers in flight. It waits for all of them even after a failure, to learn who is missing.
class Flight {
 public:
  explicit Flight(Timeout timeout) : timeout_(timeout) {}

  template <typename Post>
  void start(int peer, const Post& post) {
    attempt(peer, [&] { works_.emplace_back(peer, post()); });
  }

  void finish() {
    for (const auto& entry : works_) {
      // To Gloo, zero means its default.
      attempt(entry.first, [&] { entry.second->wait(std::max(Timeout(1), remaining())); });
    }
    if (missing_.empty()) {
      return;
    }
    const std::string ranks =
        (missing_.size() > 1 ? "ranks " : "rank ") + c10::Join(", ", missing_);
    TORCH_CHECK(
        remaining() > Timeout(0), ranks, " did not make the matching call within ",
        timeout_.count(), " ms.");
    TORCH_CHECK(
        false, "lost the connection to ", ranks,
        ", which may have exited, been killed or given up. Gloo says: ", complaint_);
  }

 private:
  Timeout remaining() const {
    return std::chrono::ceil<Timeout>(start_ + timeout_ - std::chrono::steady_clock::now());
  }

  template <typename Action>
  void attempt(int peer, const Action& action) {
    try {
      action();
    } catch (const std::exception& error) {
      if (missing_.empty()) {
        complaint_ = error.what();
      }
      missing_.insert(peer);
    }
  }

  Timeout timeout_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  std::vector<std::pair<int, c10::intrusive_ptr<c10d::Work>>> works_;
  std::set<int> missing_;
  std::string complaint_;
};

} // namespace

Transport::Transport(c10::intrusive_ptr<c10d::Backend> gloo)
    : rank_(gloo->getRank()), size_(gloo->getSize()), gloo_(std::move(gloo)) {}

void Transport::exchange(
    const std::vector<Transfer>& sends, const std::vector<Transfer>& receives, Timeout timeout) {
  std::vector<at::Tensor> targets;
  std::vector<at::Tensor> overwritten;
  at::Tensor ownTarget;
  const auto own = std::ranges::find(sends, rank_, &Transfer::peer);
  for (const Transfer& each : receives) {
    const at::Tensor& target = targets.emplace_back(
        each.tensor.is_contiguous() ? each.tensor
                                    : at::empty(each.tensor.sizes(), each.tensor.options()));
    if (each.peer != rank_) {
      overwritten.push_back(target);
    } else if (!own->tensor.is_contiguous() || own->tensor.data_ptr() != target.data_ptr()) {
      ownTarget = overwritten.emplace_back(target);
    }
  }
  // A part that arrives must not overwrite one that has yet to leave.
  std::vector<at::Tensor> sources;
  for (const Transfer& each : sends) {
    const at::Tensor source = each.tensor.contiguous();
    const auto hits = [&](const at::Tensor& target) { return overlap(source, target); };
    sources.push_back(std::ranges::any_of(overwritten, hits) ? source.clone() : source);
  }

  Flight flight(timeout);
  for (size_t i = 0; i < receives.size(); ++i) {
    if (const Transfer& each = receives[i]; each.peer != rank_ && each.tensor.numel() > 0) {
      auto bytes = asBytes(targets[i]);
      flight.start(
          each.peer, [&] { return gloo_->recv(bytes, each.peer, static_cast<int>(each.channel)); });
    }
  }
  for (size_t i = 0; i < sends.size(); ++i) {
    const Transfer& each = sends[i];
    if (each.tensor.numel() == 0) {
      continue;
    }
    if (each.peer != rank_) {
      auto bytes = asBytes(sources[i]);
      flight.start(
          each.peer, [&] { return gloo_->send(bytes, each.peer, static_cast<int>(each.channel)); });
    } else if (ownTarget.defined()) { // Otherwise it is in place already.
      std::memcpy(ownTarget.data_ptr(), sources[i].data_ptr(), sources[i].nbytes());
    }
  }
  flight.finish();
  for (size_t i = 0; i < receives.size(); ++i) {
    receives[i].tensor.copy_(targets[i]); // Does nothing if they are the same.
  }
}

void Transport::broadcast(const at::Tensor& tensor, int root, Timeout timeout) {
  if (tensor.numel() > 0) {
    auto bytes = asBytes(tensor);
    gloo_->broadcast(bytes, {.rootRank = root, .timeout = timeout})->wait();
  }
}

void Transport::allReduce(const at::Tensor& tensor, c10d::ReduceOp::RedOpType op, Timeout timeout) {
  if (tensor.numel() > 0) {
    std::vector<at::Tensor> tensors{tensor};
    gloo_->allreduce(tensors, {.reduceOp = op, .timeout = timeout})->wait();
  }
}

void Transport::reduce(
    const at::Tensor& tensor, c10d::ReduceOp::RedOpType op, int root, Timeout timeout) {
  if (tensor.numel() > 0) {
    std::vector<at::Tensor> tensors{tensor};
    gloo_->reduce(tensors, {.reduceOp = op, .rootRank = root, .timeout = timeout})->wait();
  }
}

void Transport::abort(const std::string& reason) {
  const std::scoped_lock lock(mutex_);
  if (failure_) {
    return;
  }
  failure_ = reason;
  // Gloo has no call for this, but it closes all its connections when any receive times out. One
  // that is closed already refuses the receive instead, so try each.
  auto byte = asBytes(at::from_blob(failure_->data(), {1}, at::kByte));
  for (int peer = 0; peer < size_; ++peer) {
    try {
      if (peer != rank_) {
        gloo_->recv(byte, peer, static_cast<int>(Channel::Unused))->wait(Timeout(1));
      }
    } catch (const std::exception&) { // NOLINT(bugprone-empty-catch): failing is the purpose.
    }
  }
}

std::optional<std::string> Transport::failure() const {
  const std::scoped_lock lock(mutex_);
  return failure_;
}

void Transport::release() {
  {
    const std::scoped_lock lock(mutex_);
    failure_ = failure_.value_or("It was destroyed.");
  }
  gloo_.reset();
}

} // namespace openreg::distributed
