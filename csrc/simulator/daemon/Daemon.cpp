#include "simulator/daemon/Daemon.h"

#include <ATen/EmptyTensor.h>

#include <algorithm>
#include <mutex>

#include "simulator/daemon/Codec.h"
#include "simulator/daemon/Forecast.h"
#include "simulator/daemon/Frontend.h"
#include "simulator/daemon/Process.h"
#include "simulator/daemon/Protocol.h"
#include "simulator/daemon/RemoteCall.h"
#include "runtime/Device.h"
#include "runtime/Handler.h"
#include "simulator/window/Redirect.h"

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

void executeRemotely(const HostCall& call) {
  if (!canRunRemotely(call)) {
    executeInline(call);
    return;
  }
  const Forecast forecast(call);
  if (const Forecast::Shapes* shapes = forecast.results()) {
    for (const auto& [sizes, strides, dtype] : *shapes) {
      const RedirectGuard redirect(call.resultStream);
      call.stack.emplace_back(at::Tensor(at::detail::empty_strided_cpu(sizes, strides, dtype)));
    }
    callRemote(call, forecast.outForm(), call.stack);
  } else {
    callRemote(call, call.op, call.stack);
    forecast.confirm(torch::jit::last(call.stack, call.op.schema().returns().size()));
  }
}

/// Native kernels and copies run in this process, but a lost device must refuse them too.
struct LossWatch final : Observer {
  void onLaunch(const Launch& /*what*/, const Stream& /*stream*/) override {
    Process::get().checkAlive();
  }

  void beforeSync() override {
    Process::get().checkAlive();
  }

  void beforeAllocate(size_t /*size*/, c10::DeviceIndex /*device*/) override {
    Process::get().checkAlive();
  }
};

const bool followsSetting = hasDaemon = afterInit([] { exchangeEnabled(settings().daemon); });

} // namespace

bool exchangeEnabled(bool enabled) {
  lazyInit();
  static auto& watch = *new LossWatch();
  enabled ? attach(watch) : detach(watch);
  return exchangeExecutor(ExecutorOwner::Device, enabled ? executeRemotely : nullptr) != nullptr;
}

} // namespace openreg::daemon
