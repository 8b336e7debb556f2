#include "daemon/RemoteCall.h"

#include <ATen/CPUGeneratorImpl.h>
#include <c10/core/CPUAllocator.h>

#include <atomic>

#include "aten/Arguments.h"
#include "aten/Layouts.h"
#include "daemon/Codec.h"
#include "daemon/Process.h"
#include "daemon/Protocol.h"
#include "daemon/TorchState.h"
#include "runtime/Error.h"
#include "runtime/Redirect.h"
#include "runtime/Window.h"

namespace openreg::daemon {
namespace {

/// Each call names its buffers from a range of its own, and frees them as one.
constexpr size_t kBuffersPerCall = size_t{1} << 24U;
std::atomic<BufferId> nextRange{kBuffersPerCall};

/// Where the daemon finds `storage` in device memory. It has not mapped another process's.
std::optional<uint64_t> sharedOffset(const c10::Storage& storage) {
  if (!inWindow(storage.data())) {
    return std::nullopt;
  }
  orPointerAttributes attributes{};
  check(orPointerGetAttributes(&attributes, fromWindow(storage.data())));
  if (attributes.imported != 0) {
    return std::nullopt;
  }
  return static_cast<const char*>(storage.data()) - static_cast<const char*>(detail::window.base);
}

class RemoteCall {
 public:
  RemoteCall(const HostCall& call, const c10::OperatorHandle& op, c10::Stack& stack)
      : call_(call), op_(op), stack_(stack) {}
  RemoteCall(const RemoteCall&) = delete;
  RemoteCall& operator=(const RemoteCall&) = delete;

  void run() {
    const Writer request = writeRequest();
    try {
      Reader reply = process_.request(request);
      fetch(reply.getArray<Moved>());
      readResults(reply);
    } catch (const std::exception&) {
      exchangeAndFree({});
      throw;
    }
  }

 private:
  /// Returns the numbers of the tensors that the operator may change.
  std::vector<size_t> writeArguments(Writer& out) {
    const auto arguments = torch::jit::last(stack_, op_.schema().arguments().size());
    for (const c10::IValue& argument : arguments) {
      codec_.write(out, argument);
    }
    std::vector<size_t> changed;
    for (const FallbackPlan::Argument& argument : planFor(op_).arguments) {
      if (argument.written) {
        forEachTensor(arguments[argument.position], [&](const at::Tensor& tensor) {
          changed.push_back(codec_.numberOf(tensor));
        });
      }
    }
    return changed;
  }

  Writer writeRequest() {
    Writer arguments;
    changed_ = writeArguments(arguments);
    // Some random operators take no generator, and a result for the host is drawn from the host's.
    const bool usesDefault =
        op_.hasTag(at::Tag::nondeterministic_seeded) && !codec_.hasGenerators();
    if (usesDefault) {
      codec_.addGenerator(at::detail::getDefaultCPUGenerator());
    }

    Writer request;
    request.put(Command::SetDevice, static_cast<int>(call_.device));
    for (const c10::Storage& storage : codec_.storages()) {
      // The storage of a zero tensor has a size, but no bytes.
      const size_t size = storage.data() == nullptr ? 0 : storage.nbytes();
      const std::optional<uint64_t> offset = size == 0 ? 0 : sharedOffset(storage);
      memories_.push_back({offset.value_or(next_), size, offset.has_value(), storage.resizable()});
      if (!offset) {
        request.put(Command::Allocate, next_, size, Command::Send, next_);
        request.putText({static_cast<const char*>(storage.data()), size});
        ++next_;
      }
    }
    request.put(Command::Run);
    request.putText(op_.operator_name().name);
    request.putText(op_.operator_name().overload_name);
    request.put(call_.keys.raw_repr(), TorchState::current(), next_);
    request.putArray<Memory>(memories_);
    request.append(arguments);
    request.putArray<size_t>(changed_);
    request.put(usesDefault);
    codec_.writeGenerators(request);
    return request;
  }

  /// Brings back the buffers that the kernel has made or may have written.
  void fetch(std::vector<Moved> wanted) {
    if (wanted.empty() && next_ == first_) {
      return;
    }
    for (const Moved& moved : wanted) {
      const RedirectGuard redirect(call_.resultStream);
      c10::DataPtr data = c10::GetCPUAllocator()->allocate(moved.size);
      if (moved.storage < memories_.size()) {
        memories_[moved.storage].isShared = true; // Its old buffer is of no more use.
        codec_.storages()[moved.storage].set_data_ptr_noswap(std::move(data));
        codec_.storages()[moved.storage].set_nbytes(moved.size);
      } else {
        codec_.addStorage(
            {c10::Storage::use_byte_size_t(), moved.size, std::move(data), c10::GetCPUAllocator(),
             /*resizable=*/true});
      }
    }
    for (const size_t number : changed_) {
      forEachStorage(codec_.tensors()[number], [&](const c10::Storage& storage) {
        const size_t position = codec_.addStorage(storage);
        if (Memory& memory = memories_[position]; !std::exchange(memory.isShared, true)) {
          wanted.push_back({position, memory.place, memory.size});
        }
      });
    }

    Writer request;
    std::vector<void*> targets;
    for (const Moved& moved : wanted) {
      const c10::Storage& storage = codec_.storages()[moved.storage];
      if (const std::optional<uint64_t> offset = sharedOffset(storage)) {
        request.put(Command::Store, moved.buffer, *offset);
      } else if (moved.size > 0) {
        request.put(Command::Receive, moved.buffer);
        targets.push_back(storage.mutable_data());
      }
    }
    Reader reply = exchangeAndFree(std::move(request));
    for (void* target : targets) {
      std::ranges::copy(reply.getText(), static_cast<char*>(target));
    }
  }

  /// Visits the storage of `tensor`, or those of its parts.
  static void forEachStorage(
      const at::Tensor& tensor, c10::function_ref<void(const c10::Storage&)> visit) {
    Codec parts;
    Writer unused;
    parts.describe(unused, tensor);
    std::ranges::for_each(parts.storages(), visit);
  }

  Reader exchangeAndFree(Writer request) {
    request.put(Command::Free, first_, kBuffersPerCall);
    return process_.request(request);
  }

  void readResults(Reader& reply) {
    for (const size_t number : changed_) {
      reshapeLike(
          codec_.tensors()[number], codec_.build(reply),
          {.storage = [](const at::Tensor& tensor) { return tensor.storage(); },
           .part = [](const at::Tensor& part) { return part; }});
    }
    torch::jit::drop(stack_, op_.schema().arguments().size());
    for (const c10::Argument& result : op_.schema().returns()) {
      stack_.push_back(codec_.read(reply, result.type()));
    }
    codec_.readGenerators(reply);
  }

  const HostCall& call_;
  const c10::OperatorHandle& op_;
  c10::Stack& stack_;
  Process& process_ = Process::get();
  Codec codec_;
  std::vector<Memory> memories_; ///< Of the arguments' storages.
  std::vector<size_t> changed_;
  BufferId first_ = nextRange.fetch_add(kBuffersPerCall);
  BufferId next_ = first_;
};

} // namespace

void callRemote(const HostCall& call, const c10::OperatorHandle& op, c10::Stack& stack) {
  // A generator's state is away for the whole call, and a second call must not start from it.
  static std::mutex drawing;
  std::unique_lock lock(drawing, std::defer_lock);
  if (op.hasTag(at::Tag::nondeterministic_seeded)) {
    lock.lock();
  }
  RemoteCall(call, op, stack).run();
}

} // namespace openreg::daemon
