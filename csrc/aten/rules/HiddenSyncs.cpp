// Which calls make the host wait on CUDA. Under the fallback all of them do, so only these count as
// a wait, and only these order later work on other streams.
#include <algorithm>

#include "aten/rules/Rules.h"

namespace openreg {
namespace {

bool isMask(const at::Tensor& index) {
  return index.scalar_type() == c10::kBool || index.scalar_type() == c10::kByte;
}

bool indexingSyncs(SyncRule rule, c10::ArrayRef<c10::IValue> arguments) {
  c10::SmallVector<const at::Tensor*, 4> indices;
  for (const c10::IValue& index : arguments[1].toListRef()) {
    if (index.isTensor() && index.toTensor().defined()) {
      indices.push_back(&index.toTensor());
    }
  }
  if (rule == SyncRule::Assigning && indices.size() == 1 && isMask(*indices[0]) &&
      !indices[0]->is_cpu()) {
    const at::Tensor& value = arguments[2].toTensor();
    // Python makes a number into a CPU tensor for CUDA, but into a device tensor for us.
    return value.numel() != 1 || arguments[3].toBool();
  }
  return std::ranges::any_of(
      indices, [](const at::Tensor* index) { return index->is_cpu() || isMask(*index); });
}

} // namespace

bool syncsOnCuda(SyncRule rule, c10::ArrayRef<c10::IValue> arguments) {
  switch (rule) {
    case SyncRule::Never:
      return false;
    case SyncRule::Always:
      return true;
    case SyncRule::Indexing:
    case SyncRule::Assigning:
      return indexingSyncs(rule, arguments);
    case SyncRule::UnlessSized:
      return arguments.back().isNone();
    case SyncRule::ReadsValue:
      return arguments.back().isTensor() && !arguments.back().toTensor().is_cpu();
  }
  return false;
}

} // namespace openreg
