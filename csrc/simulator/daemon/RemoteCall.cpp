#include "simulator/daemon/RemoteCall.h"

#include <ATen/CPUGeneratorImpl.h>
#include <c10/core/CPUAllocator.h>

#include <atomic>
#include <list>
#include <mutex>
#include <set>

#include "aten/fallback/Arguments.h"
#include "aten/fallback/Layouts.h"
#include "runtime/Pointers.h"
#include "simulator/daemon/Codec.h"
#include "simulator/daemon/Process.h"
#include "simulator/daemon/Protocol.h"
#include "simulator/daemon/TorchState.h"
#include "simulator/window/Mapping.h"
#include "simulator/window/Redirect.h"

namespace openreg::daemon {
namespace {

/// Each call names its buffers from a range of its own, and frees them as one.
constexpr size_t kBuffersPerCall = size_t{1} << 24U;
std::atomic<BufferId> nextRange{kBuffersPerCall};

/// Where the daemon finds `storage` in device memory. It has not mapped another process's.
std::optional<uint64_t> sharedOffset(const c10::Storage& storage) {
  if (!inWindow(storage.data()) || attributesOf(fromWindow(storage.data())).imported != 0) {
    return std::nullopt;
  }
  return static_cast<const char*>(storage.data()) - static_cast<const char*>(window.base);
}

class RemoteCall {
 public:
  explicit RemoteCall(const HostCall& call) : call_(call), op_(call.op), stack_(call.stack) {}
  RemoteCall(const RemoteCall&) = delete;
  RemoteCall& operator=(const RemoteCall&) = delete;

  void run() {
    Writer request = writeRequest();
    try {
      Reader reply = exchangeWithGenerators(std::move(request));
      fetch(reply.getArray<Fetch>());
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
    for (const FallbackPlan::Argument& argument : call_.plan.arguments) {
      if (argument.written) {
        forEachTensor(arguments[argument.position], [&](const at::Tensor& tensor) {
          changed.push_back(codec_.numberOf(tensor));
        });
      }
    }
    return changed;
  }

  /// All of it but the generators' states.
  Writer writeRequest() {
    Writer arguments;
    changed_ = writeArguments(arguments);
    // Some random operators take no generator, and a result for the host is drawn from the host's.
    const bool usesDefault =
        op_.hasTag(at::Tag::nondeterministic_seeded) && codec_.generators().empty();
    if (usesDefault) {
      codec_.addGenerator(at::detail::getDefaultCPUGenerator());
    }

    Writer request;
    std::vector<Memory> memories;
    for (const c10::Storage& storage : codec_.storages()) {
      // The storage of a zero tensor has a size, but no bytes.
      const size_t size = storage.data() == nullptr ? 0 : storage.nbytes();
      const std::optional<uint64_t> offset = size == 0 ? 0 : sharedOffset(storage);
      memories.push_back({offset.value_or(next_), size, offset.has_value(), storage.resizable()});
      if (!offset) {
        request.put(Command::Send, next_);
        request.putText({static_cast<const char*>(storage.data()), size});
        ++next_;
      }
    }
    request.put(Command::Run);
    request.putText(op_.operator_name().name);
    request.putText(op_.operator_name().overload_name);
    request.put(call_.keys.raw_repr(), TorchState::current(), next_);
    request.putArray<Memory>(memories);
    request.append(arguments);
    request.putArray<size_t>(changed_);
    request.put(usesDefault);
    return request;
  }

  /// A generator's state is away for the whole exchange, so nothing else may draw from it.
  Reader exchangeWithGenerators(Writer request) {
    std::set<std::mutex*> mutexes; // Every call locks them in the same order.
    for (at::Generator generator : codec_.generators()) {
      mutexes.insert(&generator.mutex());
    }
    std::list<std::scoped_lock<std::mutex>> locks;
    for (std::mutex* mutex : mutexes) {
      locks.emplace_back(*mutex);
    }
    codec_.writeGenerators(request);
    Reader reply = process_.request(request);
    codec_.readGenerators(reply);
    return reply;
  }

  /// Makes room for a result, or for an argument that the kernel has resized.
  void allocate(const Fetch& wanted) {
    const RedirectGuard redirect(call_.resultStream);
    c10::DataPtr data = c10::GetCPUAllocator()->allocate(wanted.size);
    if (wanted.storage < codec_.storages().size()) {
      codec_.storages()[wanted.storage].set_data_ptr_noswap(std::move(data));
      codec_.storages()[wanted.storage].set_nbytes(wanted.size);
    } else {
      codec_.addStorage(
          {c10::Storage::use_byte_size_t(), wanted.size, std::move(data), c10::GetCPUAllocator(),
           /*resizable=*/true});
    }
  }

  /// Brings back the buffers that the kernel has made or may have written, and frees them all.
  void fetch(const std::vector<Fetch>& fetches) {
    if (fetches.empty() && next_ == first_) {
      return;
    }
    Writer request;
    std::vector<void*> targets;
    for (const Fetch& wanted : fetches) {
      if (wanted.isNew) {
        allocate(wanted);
      }
      const c10::Storage& storage = codec_.storages()[wanted.storage];
      if (const std::optional<uint64_t> offset = sharedOffset(storage)) {
        request.put(Command::Store, wanted.buffer, *offset);
      } else if (wanted.size > 0) {
        request.put(Command::Receive, wanted.buffer);
        targets.push_back(storage.mutable_data());
      }
    }
    Reader reply = exchangeAndFree(std::move(request));
    for (void* target : targets) {
      std::ranges::copy(reply.getText(), static_cast<char*>(target));
    }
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
  }

  const HostCall& call_;
  const c10::OperatorHandle& op_;
  c10::Stack& stack_;
  Process& process_ = Process::get();
  Codec codec_;
  std::vector<size_t> changed_;
  BufferId first_ = nextRange.fetch_add(kBuffersPerCall);
  BufferId next_ = first_;
};

} // namespace

void callRemote(const HostCall& call) {
  RemoteCall(call).run();
}

} // namespace openreg::daemon
