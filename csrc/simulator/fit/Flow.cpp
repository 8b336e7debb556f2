#include "simulator/fit/Flow.h"

#include <atomic>

#include "aten/fallback/Arguments.h"
#include "aten/fallback/FallbackPlan.h"
#include "simulator/fit/Usage.h"

namespace openreg::fit {
namespace {

std::atomic<bool> hasUsedAttention = false;
std::atomic<bool> hasUsedBfloat16 = false;
std::atomic<bool> hasUsedFloat8 = false;

void addStorage(const at::TensorBase& tensor, std::vector<const void*>& storages) {
  if (!tensor.defined() || !tensor.is_privateuseone() || !tensor.has_storage()) {
    return;
  }
  storages.push_back(tensor.unsafeGetTensorImpl()->unsafe_storage().data());
  if (tensor.scalar_type() == at::kBFloat16) {
    hasUsedBfloat16 = true;
  } else if (c10::isFloat8Type(tensor.scalar_type())) {
    hasUsedFloat8 = true;
  }
}

} // namespace

void watchFlow(Task& task, c10::function_ref<void()> run) {
  std::vector<const void*> inputs;
  std::vector<const void*> outputs;
  for (const at::TensorBase* tensor : task.what.reads) {
    addStorage(*tensor, inputs);
  }
  for (const at::TensorBase* tensor : task.what.writes) {
    addStorage(*tensor, outputs);
  }
  if (std::string_view(task.what.op).find("attention") != std::string_view::npos) {
    hasUsedAttention = true;
  }
  const size_t firstResult =
      task.op != nullptr ? task.stack->size() - planFor(*task.op).argumentCount : 0;
  run();
  if (task.op != nullptr) {
    for (const c10::IValue& result : c10::ArrayRef(*task.stack).slice(firstResult)) {
      forEachTensor(result, [&](const at::Tensor& tensor) { addStorage(tensor, outputs); });
    }
  }
  noteFlow(inputs, outputs);
}

std::set<std::string> kernelKinds() {
  std::set<std::string> kinds;
  if (hasUsedAttention) {
    kinds.insert("attention");
  }
  if (hasUsedBfloat16) {
    kinds.insert("bfloat16");
  }
  if (hasUsedFloat8) {
    kinds.insert("float8");
  }
  return kinds;
}

} // namespace openreg::fit
