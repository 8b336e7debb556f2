/// Note [CUDA's rules]
///
/// What CUDA's kernels do differently from the CPU's is data: the rows in `tables/`, whose README
/// explains the fields. `tools/codegen/cuda_rules.py` makes one `CudaRule` of them for each
/// overload. While CUDA mode is on or a card is named, a kernel in front of the operator's own
/// applies it, so it holds for native kernels, composed ones and the fallback alike.
#pragma once

#include <memory>

#include "aten/rules/Rules.h"
#include "runtime/handlers/LaunchHandler.h"

namespace openreg::rules {

/// Computes a call in CUDA's way. `own` runs the operator's own kernel on `stack`.
using Kernel = void (*)(const c10::OperatorHandle& op, c10::Stack& stack, Next own);

struct CudaRule {
  std::string_view op;
  // In CUDA mode.
  void (*refuse)(const RuleCall& call) = nullptr;
  Kernel kernel = nullptr;
  void (*layOut)(const RuleCall& call) = nullptr;
  // On a named card.
  void (*refuseOnCard)(const RuleCall& call) = nullptr;
  Condition usesTf32 = nullptr;
  void (*takeTemporaries)(const RuleCall& call) = nullptr;

  /// An error of the CPU's kernel that has one of these texts is a device-side assert.
  std::initializer_list<std::string_view> asserts;
  /// The positions of the arguments that TF32 rounds.
  std::initializer_list<size_t> tf32Factors;
};

c10::ArrayRef<CudaRule> denseCudaRules();
/// For calls that have a sparse tensor.
c10::ArrayRef<CudaRule> sparseCudaRules();

/// For dense tensors. Null if the operator has none.
const CudaRule* findCudaRule(const c10::OperatorHandle& op);

/// The rules are in front of the operators while any result of this lives.
std::shared_ptr<const Registrations> enforceCudaRules();

/// Notes each operator's kernel as the backend's own. A kernel that replaces it later belongs to
/// the program, and is not held to the rules. Only the first call counts.
void noteOwnKernels();

} // namespace openreg::rules
