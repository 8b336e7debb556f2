#include "simulator/cuda_rules/CudaRules.h"

#include "simulator/cuda_rules/Kernels.h"
#include "simulator/cuda_rules/Layouts.h"
#include "simulator/cuda_rules/Refusals.h"
#include "simulator/cuda_rules/Temporaries.h"
#include "simulator/cuda_rules/Tf32.h"
#include "simulator/cuda_rules/families/Convolutions.h"
#include "simulator/cuda_rules/families/Indexing.h"
#include "simulator/cuda_rules/families/Products.h"
#include "simulator/cuda_rules/families/Reductions.h"
#include "simulator/cuda_rules/families/Sorting.h"
#include "simulator/cuda_rules/families/Transforms.h"

namespace openreg::rules {
namespace cuda {
namespace {

#include "generated/CudaRules.inc" // kCudaRules, in the order of their names.

} // namespace
} // namespace cuda

c10::ArrayRef<CudaRule> denseCudaRules() {
  return cuda::kCudaRules;
}

c10::ArrayRef<CudaRule> sparseCudaRules() {
  return cuda::sparse::kCudaRules;
}

const CudaRule* findCudaRule(const c10::OperatorHandle& op) {
  const std::string name = c10::toString(op.operator_name());
  const auto* const row = std::ranges::lower_bound(cuda::kCudaRules, name, {}, &CudaRule::op);
  return row != cuda::kCudaRules.end() && row->op == name ? row : nullptr;
}

} // namespace openreg::rules
