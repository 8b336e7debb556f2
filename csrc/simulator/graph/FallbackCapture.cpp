#include "simulator/graph/FallbackCapture.h"

#include <c10/core/GradMode.h>

#include <cstring>

#include "aten/fallback/Fallback.h"
#include "aten/fallback/Layouts.h"
#include "aten/fallback/StandIns.h"
#include "native/minimal/WindowTensor.h"
#include "runtime/Device.h"
#include "runtime/Generator.h"
#include "runtime/Launch.h"
#include "runtime/Window.h"
#include "simulator/graph/Arguments.h"
#include "simulator/graph/Captures.h"
#include "simulator/graph/ResultShapes.h"
#include "simulator/graph/Tensors.h"

namespace openreg::graph {
namespace {

/// CPU tensors over the captured addresses, which they do not own. Tensors that are the same, or
/// share a storage, stay so.
class WindowViews {
 public:
  at::Tensor of(const at::Tensor& device) {
    if (const auto* pair = tensors_.find(device)) {
      return pair->host;
    }
    return tensors_.add({device, another(device)}).host;
  }

  /// One that no kernel is given, so that none can change it.
  at::Tensor another(const at::Tensor& device) {
    return rebuild(
        device, c10::BackendComponent::CPUBit,
        {.storage = [&](const at::Tensor& tensor) { return of(tensor.storage()); },
         .part = [](const at::Tensor& part) { return part; }});
  }

 private:
  c10::Storage of(const c10::Storage& device) {
    if (const auto* pair = storages_.find(device)) {
      return pair->host;
    }
    c10::Storage host(
        c10::Storage::use_byte_size_t(), device.nbytes(),
        c10::DataPtr(toWindow(device.data_ptr().get()), c10::kCPU));
    return storages_.add({device, std::move(host)}).host;
  }

  Pairs<at::Tensor> tensors_;
  Pairs<c10::Storage> storages_;
};

/// The kernel of a captured fallback call.
struct Replay {
  c10::OperatorName name;
  const FallbackPlan* plan;
  /// Empty for another library's operator, which may be removed while the graph lives.
  std::optional<c10::OperatorHandle> op;
  c10::Stack arguments;
  std::vector<at::Tensor> written; ///< Among the arguments.
  std::vector<at::Tensor> targets; ///< Where the results belong, and then `written`.
  bool gradMode = c10::GradMode::is_enabled(); ///< Some kernels save more for backward if set.

  void operator()() const {
    const c10::AutoGradMode asCaptured(gradMode);
    c10::Stack stack = arguments;
    const c10::OperatorHandle handle = op ? *op
                                          : c10::Dispatcher::singleton().findSchemaOrThrow(
                                                name.name.c_str(), name.overload_name.c_str());
    callKernel(runChain, op ? *plan : planFor(handle), handle, stack);
    std::vector<at::Tensor> made = tensorsIn(stack);
    made.insert(made.end(), written.begin(), written.end());
    TORCH_CHECK(made.size() == targets.size(), name, " changed its number of results on replay");
    for (size_t index = 0; index < made.size(); ++index) {
      store(made[index], targets[index]);
    }
  }

  void store(const at::Tensor& made, const at::Tensor& target) const {
    TORCH_CHECK(
        made.sizes() == target.sizes(), name, " gave a result of shape ", target.sizes(),
        " when captured, but of ", made.sizes(),
        " on replay. A graph cannot hold an operator "
        "whose shapes depend on data.");
    if (target.numel() == 0 || target._is_zerotensor()) {
      return;
    }
    const c10::Storage& from = made.storage();
    const c10::Storage& to = target.storage();
    const bool alike = made.dtype() == target.dtype() && made.strides() == target.strides() &&
        made.storage_offset() == target.storage_offset() && made.is_conj() == target.is_conj() &&
        made.is_neg() == target.is_neg();
    if (alike && from.data() == to.data()) {
      return;
    }
    if (alike && from.nbytes() == to.nbytes() && from.data() != nullptr) {
      std::memcpy(to.mutable_data(), from.data(), to.nbytes());
    } else {
      const native::BareDispatch bare;
      target.copy_(made);
    }
  }
};

/// Throws for a call that no graph can hold. Returns the arguments that it writes.
std::vector<at::Tensor> checkCapturable(
    const FallbackPlan& plan, c10::ArrayRef<c10::IValue> arguments, const Stream& stream) {
  const auto refuseIf = [&](bool condition, const char* circumstance) {
    if (condition) {
      refuseCapture(c10::str(plan.op, ", with ", circumstance, ","), stream);
    }
  };
  DeviceCheck check(plan.op);
  std::vector<at::Tensor> written;
  bool toDevice = false;
  for (const FallbackPlan::Argument& argument : plan.arguments) {
    const c10::IValue& value = arguments[argument.position];
    refuseIf(value.isDevice() && !value.toDevice().is_privateuseone(), "a result on the host");
    refuseIf(value.isStorage(), "a storage");
    toDevice |= value.isDevice();
    for (const at::Tensor& tensor : tensorsIn(value)) {
      check.add(tensor, argument.name, argument.rule);
      refuseIf(!isPlain(tensor), "a sparse, nested or quantized tensor");
      refuseIf(!tensor.is_cpu() && tensor.device() != stream.device(), "two devices");
      if (argument.written) {
        refuseIf(tensor.is_cpu(), "a result on the host");
        tensor.storage().mutable_data(); // A copy-on-write storage makes its copy now.
        written.push_back(tensor);
      }
    }
  }
  refuseIf(!toDevice && check.decidedByHost(), "a result on the host");
  return written;
}

} // namespace

void captureFallback(const Task& task) {
  const c10::OperatorHandle& op = *task.op;
  const FallbackPlan& plan = planFor(op);
  const Stream& stream = task.stream;
  c10::Stack& stack = *task.stack;
  const c10::Stack arguments = torch::jit::last(stack, plan.argumentCount).vec();
  const std::vector<at::Tensor> written = checkCapturable(plan, arguments, stream);
  c10::Stack results = emptyResults(plan, op, arguments, written);

  WindowViews views;
  Replay replay{.name = op.operator_name(), .plan = &plan};
  if (plan.isAten) {
    replay.op = op;
  }
  replay.arguments = translate(
      plan, arguments, [&](const at::Tensor& tensor) { return views.of(tensor); },
      [&](const c10::IValue& generator) {
        return engineOf(generator.toOptional<at::Generator>(), stream.deviceIndex());
      });

  std::vector<at::Tensor> outputs = tensorsIn(results);
  outputs.insert(outputs.end(), written.begin(), written.end());
  std::vector<const at::TensorBase*> writes;
  for (const at::Tensor& tensor : outputs) {
    if (!isPlain(tensor)) {
      refuseCapture(plan.op + ", with a sparse, nested or quantized result,", stream);
    }
    replay.targets.push_back(views.another(tensor));
    writes.push_back(&tensor);
  }
  for (const at::Tensor& tensor : written) {
    replay.written.push_back(views.of(tensor));
  }

  submit(
      {.what = {plan.op, task.what.reads, writes, LaunchKind::Fallback},
       .stream = stream,
       .kernel = makeKernel(std::move(replay)),
       .onHost = true});
  torch::jit::drop(stack, plan.argumentCount);
  std::ranges::move(results, std::back_inserter(stack));
}

} // namespace openreg::graph
