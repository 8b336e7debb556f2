#include "simulator/sanitizer/OpTraits.h"

#include <initializer_list>
#include <unordered_map>

#include "simulator/OperatorNames.h"

namespace openreg::sanitizer {
namespace {

using Use = OpTraits::Use;
using Table = std::unordered_map<std::string_view, OpTraits>;

Table makeTable() {
  Table table;
  const auto add = [&](OpTraits traits, std::initializer_list<std::string_view> names) {
    for (const std::string_view name : names) {
      table.emplace(name, traits);
    }
  };
  // clang-format off
  add({.use = Use::Moves, .indexed = true, .selector = 1},
      {"_embedding_bag", "_embedding_bag_forward_only", "_index_put_impl", "embedding_renorm",
       "gather", "index", "index_add", "index_copy", "index_fill", "index_reduce", "index_select",
       "masked_fill", "masked_scatter", "masked_select", "put", "scatter", "scatter_add",
       "scatter_reduce", "take"});
  add({Use::Moves}, {"cat", "flip", "roll", "tril", "triu"});
  add({.use = Use::Moves, .selector = 0}, {"where"});
  add({Use::Overwrites},
      {"bernoulli", "cauchy", "exponential", "fill", "geometric", "log_normal", "normal", "random",
       "uniform", "zero"});
  // `torch.nn.grad` passes an empty tensor for its shape, and a sparse tensor may be filled later.
  add({Use::Unknown},
      {"convolution_backward", "_sparse_coo_tensor_with_dims_and_tensors", "is_same_size"});
  // clang-format on
  return table;
}

} // namespace

OpTraits traitsOf(const Launch& what) {
  if (what.kind == LaunchKind::Collective) { // Padding that nothing wrote is often sent along.
    return {what.op.find("reduce") == std::string_view::npos ? Use::Moves : Use::Computes};
  }
  if (!what.op.starts_with("aten::")) {
    return {what.kind == LaunchKind::Fallback ? Use::Unknown : Use::Computes};
  }
  static const auto& table = *new Table(makeTable());
  const auto found = table.find(rootName(what.op));
  return found == table.end() ? OpTraits{} : found->second;
}

} // namespace openreg::sanitizer
