#include "simulator/daemon/Daemon.h"

#include <algorithm>
#include <mutex>

#include "aten/fallback/FallbackPlan.h"
#include "runtime/Device.h"
#include "runtime/handlers/LaunchHandler.h"
#include "runtime/handlers/MemoryObserver.h"
#include "runtime/handlers/StartObserver.h"
#include "runtime/handlers/StreamObserver.h"
#include "simulator/daemon/Codec.h"
#include "simulator/daemon/Frontend.h"
#include "simulator/daemon/Process.h"
#include "simulator/daemon/Protocol.h"
#include "simulator/daemon/RemoteCall.h"

namespace openreg::daemon {
namespace {

/// The daemon has ATen, and loads the libraries that the host has. An operator that Python code
/// defined exists only here.
bool daemonHas(const HostCall& call) {
  if (call.plan.isAten) {
    return true;
  }
  static std::mutex mutex;
  static auto& answers = *new ska::flat_hash_map<const FallbackPlan*, bool>();
  std::unique_lock lock(mutex);
  if (const auto found = answers.find(&call.plan); found != answers.end()) {
    return found->second;
  }
  lock.unlock();
  const std::vector<std::string> libraries = frontend.libraries();
  Writer request;
  request.put(Command::Find, libraries.size());
  for (const std::string& library : libraries) {
    request.putText(library);
  }
  request.putText(call.op.operator_name().name);
  request.putText(call.op.operator_name().overload_name);
  const auto has = Process::get().request(request).get<bool>();
  lock.lock();
  return answers[&call.plan] = has;
}

bool canRunRemotely(const HostCall& call) {
  const auto isObject = [](const c10::Argument& result) {
    const c10::TypeKind kind = result.type()->kind();
    return kind == c10::TypeKind::ClassType || kind == c10::TypeKind::QSchemeType ||
        kind == c10::TypeKind::GeneratorType;
  };
  // For an operator with no kernel, the inline executor has the error.
  return call.op.hasComputedKernelForDispatchKey(call.keys.highestPriorityTypeId()) &&
      std::ranges::all_of(torch::jit::last(call.stack, call.plan.argumentCount), Codec::canWrite) &&
      std::ranges::none_of(call.op.schema().returns(), isObject) && daemonHas(call);
}

struct RemoteKernels final : FallbackHandler {
  RemoteKernels() : FallbackHandler(Tier::Remote) {}

  FallbackStep stepFor(const c10::OperatorHandle& /*op*/) override {
    return [](const HostCall& call, Next next) {
      if (canRunRemotely(call)) {
        callRemote(call);
      } else {
        next();
      }
    };
  }
};

/// Native kernels and copies run in this process, but a lost device must refuse them too.
struct LivenessCheck final : LaunchHandler, StreamObserver, MemoryObserver {
  LivenessCheck() : LaunchHandler(Tier::Device) {}

  void onLaunch(Task& /*task*/, Next next) override {
    Process::get().checkAlive();
    next();
  }

  void beforeSync(std::string_view /*op*/) override {
    Process::get().checkAlive();
  }

  void beforeAllocate(size_t /*size*/, c10::DeviceIndex /*device*/) override {
    Process::get().checkAlive();
  }
};

/// Returns whether the daemon was in use.
bool useDaemon(bool uses) {
  static auto& kernels = *new RemoteKernels();
  static auto& liveness = *new LivenessCheck();
  if (uses) {
    launchHandlers.attach(liveness);
    streamObservers.attach(liveness);
    memoryObservers.attach(liveness);
    return !fallbackHandlers.attach(kernels);
  }
  launchHandlers.detach(liveness);
  streamObservers.detach(liveness);
  memoryObservers.detach(liveness);
  return fallbackHandlers.detach(kernels);
}

struct Starter final : StartObserver {
  void beforeStart() override {
    useDaemon(readChoice("OPENREG_EXECUTOR", {"inline", "daemon"}, "inline or daemon") == 1);
  }
};

[[maybe_unused]] const bool followsSetting = startObservers.attach(*new Starter());

} // namespace

bool exchangeEnabled(bool enabled) {
  lazyInit();
  return useDaemon(enabled);
}

} // namespace openreg::daemon
