#include "aten/rules/HiddenSyncs.h"

#include <algorithm>
#include <array>
#include <string_view>

namespace openreg {
namespace {

/// By name, without the overload. These win over the tags.
constexpr auto kRules = std::to_array<std::pair<std::string_view, SyncRule>>({
    {"aten::index", SyncRule::Indexing},
    {"aten::_index_put_impl_", SyncRule::Assigning},
    {"aten::repeat_interleave", SyncRule::UnlessSized},
    {"aten::masked_fill_", SyncRule::ReadsValue},
    {"aten::index_fill_", SyncRule::ReadsValue},
    // They read the solver's status.
    {"aten::_linalg_eigh", SyncRule::Always},
    {"aten::_linalg_svd", SyncRule::Always},
    {"aten::cholesky", SyncRule::Always},
    {"aten::linalg_eig", SyncRule::Always},
    // They count the elements to keep.
    {"aten::_coalesce", SyncRule::Always},
    {"aten::_to_sparse", SyncRule::Always},
    {"aten::_to_sparse_csc", SyncRule::Always},
    {"aten::_to_sparse_csr", SyncRule::Always},
});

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

SyncRule syncRule(const c10::OperatorHandle& op) {
  for (const auto& [name, rule] : kRules) {
    if (name == op.operator_name().name) {
      return rule;
    }
  }
  return op.hasTag(at::Tag::dynamic_output_shape) || op.hasTag(at::Tag::data_dependent_output)
      ? SyncRule::Always
      : SyncRule::Never;
}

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
