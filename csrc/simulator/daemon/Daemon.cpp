#include "simulator/daemon/Daemon.h"

#include <algorithm>
#include <mutex>

#include "runtime/Device.h"
#include "runtime/Handler.h"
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

struct Remote final : Handler {
  Remote() : Handler(Tier::Device) {}

  bool execute(const HostCall& call) override {
    const bool isRemote = canRunRemotely(call);
    if (isRemote) {
      callRemote(call);
    }
    return isRemote;
  }

  // Native kernels and copies run in this process, but a lost device must refuse them too.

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

Remote& remote() {
  static auto& instance = *new Remote();
  return instance;
}

struct Starter final : Handler {
  Starter() : Handler(Tier::Service) {}

  void beforeStart() override {
    const size_t choice = readChoice("OPENREG_EXECUTOR", {"inline", "daemon"}, "inline or daemon");
    choice == 1 ? attach(remote()) : detach(remote());
  }
};

[[maybe_unused]] const bool followsSetting = attach(*new Starter());

} // namespace

bool exchangeEnabled(bool enabled) {
  lazyInit();
  return enabled ? !attach(remote()) : detach(remote());
}

} // namespace openreg::daemon
