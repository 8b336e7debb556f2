// Products of float8 matrices that the CPU lacks: with a sum, and in groups.
#include <ATen/BlasBackend.h>
#include <ATen/ops/_grouped_mm.h>
#include <ATen/ops/_scaled_mm_v2.h>

#include "aten/composed/Composed.h"

namespace openreg {
namespace {

using at::Tensor;
using at::blas::ScalingType;
using c10::IntArrayRef;
using c10::Scalar;
using c10::ScalarType;
using OptionalTensor = std::optional<Tensor>;

/// One operand of a grouped product. A matrix is cut into groups by the offsets; a batch of
/// matrices has one for each group.
struct Scaled {
  const Tensor& values;
  const Tensor& scale;
  ScalingType recipe;

  /// The scale as (groups, rows or columns), with 1 for a dimension along which it is constant.
  Tensor table(const char* name, int64_t groups, int64_t length, bool byGroup) const {
    checkDtype(scale, name, at::kFloat);
    if (recipe == ScalingType::TensorWise) {
      if (scale.numel() != 1) {
        checkShape(scale, name, {groups});
      }
      return scale.reshape({-1, 1});
    }
    if (values.dim() == 3) {
      checkShape(scale, name, {groups, length});
    } else {
      checkShape(scale, name, {(byGroup ? groups : 1) * length});
    }
    return scale.reshape({byGroup ? groups : 1, length});
  }
};

Tensor scaledGroups(
    const Scaled& left,
    const Scaled& right,
    const OptionalTensor& offsets,
    const OptionalTensor& bias,
    std::optional<ScalarType> dtype) {
  for (const Tensor& operand : {left.values, right.values}) {
    TORCH_CHECK_VALUE(
        c10::isFloat8Type(operand.scalar_type()) && (operand.dim() == 2 || operand.dim() == 3),
        composedName(), ": expected float8 operands of 2 or 3 dimensions, but got ",
        operand.scalar_type(), " of shape ", operand.sizes());
  }
  const bool leftIsBatch = left.values.dim() == 3;
  const bool rightIsBatch = right.values.dim() == 3;
  TORCH_CHECK_VALUE(
      given(offsets) != (leftIsBatch && rightIsBatch), composedName(),
      ": 'offs' is needed if, and only if, an operand has 2 dimensions");
  TORCH_CHECK_VALUE(!given(bias), composedName(), ": a bias is not supported");
  const ScalarType result = dtype.value_or(at::kBFloat16);
  TORCH_CHECK_VALUE(
      result == at::kBFloat16 ||
          (left.recipe == ScalingType::TensorWise && (result == at::kHalf || result == at::kFloat)),
      composedName(), ": the result cannot be ", result, " with this recipe");

  const int64_t groups = given(offsets) ? offsets->numel() : left.values.size(0);
  const bool splitsSum = !leftIsBatch && !rightIsBatch;
  const Tensor rows =
      left.table("scale_a", groups, left.values.size(-2), leftIsBatch || splitsSum).unsqueeze(2);
  const Tensor columns =
      right.table("scale_b", groups, right.values.size(-1), rightIsBatch || splitsSum).unsqueeze(1);
  const Tensor a = left.values.to(at::kFloat);
  const Tensor b = right.values.to(at::kFloat);
  if (splitsSum) {
    return at::_grouped_mm(a, b, offsets).mul_(rows).mul_(columns).to(result);
  }
  // A matrix has no dimension for groups, so its scale for each group goes to the other operand.
  const auto apply = [](const Tensor& operand, const Tensor& other, const Tensor& scale) {
    if (operand.dim() == 3) {
      operand.mul_(scale);
    } else if (scale.size(0) == 1) {
      operand.mul_(scale[0]);
    } else {
      other.mul_(scale);
    }
  };
  apply(a, b, rows);
  apply(b, a, columns);
  return at::_grouped_mm(a, b, offsets).to(result);
}

Tensor groupsByRow(
    const Tensor& left,
    const Tensor& right,
    const Tensor& leftScale,
    const Tensor& rightScale,
    const OptionalTensor& offsets,
    const OptionalTensor& bias,
    const OptionalTensor& resultScale,
    std::optional<ScalarType> dtype,
    bool /*fast*/) {
  TORCH_CHECK_VALUE(!given(resultScale), composedName(), ": 'scale_result' is not supported");
  return scaledGroups(
      {left, leftScale, ScalingType::RowWise}, {right, rightScale, ScalingType::RowWise}, offsets,
      bias, dtype);
}

Tensor groupsByRecipe(
    const Tensor& left,
    const Tensor& right,
    at::TensorList leftScales,
    IntArrayRef leftRecipes,
    IntArrayRef /*leftSwizzles*/,
    at::TensorList rightScales,
    IntArrayRef rightRecipes,
    IntArrayRef /*rightSwizzles*/,
    const OptionalTensor& offsets,
    const OptionalTensor& bias,
    std::optional<ScalarType> dtype,
    IntArrayRef contraction,
    bool /*fast*/) {
  const auto bothAre = [&](ScalingType recipe) {
    return leftRecipes == rightRecipes && leftRecipes.equals({static_cast<int64_t>(recipe)});
  };
  const bool byRow = bothAre(ScalingType::RowWise);
  TORCH_CHECK_NOT_IMPLEMENTED(
      (byRow || bothAre(ScalingType::TensorWise)) && contraction.empty(), composedName(),
      ": openreg takes TensorWise or RowWise scales, the same on both sides, and the default "
      "'contraction_dim'. Block scales are packed in the layouts of NVIDIA's libraries.");
  TORCH_CHECK_VALUE(
      leftScales.size() == 1 && rightScales.size() == 1, composedName(),
      ": expected one scale for each operand");
  const ScalingType recipe = byRow ? ScalingType::RowWise : ScalingType::TensorWise;
  return scaledGroups(
      {left, leftScales[0], recipe}, {right, rightScales[0], recipe}, offsets, bias, dtype);
}

Tensor scaledSum(
    const Tensor& self,
    const Tensor& left,
    const Tensor& right,
    at::TensorList leftScales,
    IntArrayRef leftRecipes,
    IntArrayRef leftSwizzles,
    at::TensorList rightScales,
    IntArrayRef rightRecipes,
    IntArrayRef rightSwizzles,
    IntArrayRef contraction,
    const Scalar& beta,
    const Scalar& alpha,
    bool fast) {
  checkFloating(self, "self");
  const Tensor product = at::_scaled_mm_v2(
      left, right, leftScales, leftRecipes, leftSwizzles, rightScales, rightRecipes, rightSwizzles,
      std::nullopt, at::kFloat, contraction, fast);
  checkShape(self, "self", product.sizes());
  product.mul_(alpha);
  if (!beta.equal(0)) { // Otherwise `self` is ignored, even a NaN.
    product.add_(widened(self), beta);
  }
  return narrowed(product, self.scalar_type());
}

/// Gives a functional operator its `out=` form, whose last argument is the output.
template <auto* function>
void callWithOut(const c10::OperatorHandle& op, c10::Stack* stack) {
  static const auto kernel = c10::KernelFunction::makeFromUnboxedFunction(TORCH_FN(function));
  const ComposedScope scope(op, *stack);
  Tensor out = torch::jit::pop(*stack).toTensor();
  kernel.callBoxed(op, c10::DispatchKeySet(), stack);
  stack->back() = writeOut(out, stack->back().toTensor());
}

bool isDefined(const char* name, const char* overload) {
  return c10::Dispatcher::singleton().findSchema({name, overload}).has_value();
}

} // namespace

TORCH_LIBRARY_IMPL(aten, PrivateUse1, m) {
  using torch::CppFunction;
  m.impl("_scaled_grouped_mm", composed<groupsByRow>());
  m.impl("_scaled_grouped_mm_v2", composed<groupsByRecipe>());
  // Older releases of torch lack these. Core builds the in-place sum from the out= form.
  if (isDefined("aten::_scaled_grouped_mm_v2", "out")) {
    m.impl(
        "_scaled_grouped_mm_v2.out",
        CppFunction::makeFromBoxedFunction<&callWithOut<groupsByRecipe>>());
  }
  if (isDefined("aten::_scaled_addmm", "")) {
    m.impl("_scaled_addmm", composed<scaledSum>());
    m.impl("_scaled_addmm.out", CppFunction::makeFromBoxedFunction<&callWithOut<scaledSum>>());
  }
}

} // namespace openreg
