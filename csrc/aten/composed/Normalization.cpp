// The steps of batch normalization, between which `nn.SyncBatchNorm` exchanges statistics with
// other processes, and the backward of RMS normalization.
#include <ATen/ops/full.h>
#include <ATen/ops/var_mean.h>

#include "aten/composed/Adapters.h"
#include "aten/composed/Composed.h"

namespace openreg {
namespace {

using at::Tensor;
using OptionalTensor = std::optional<Tensor>;

/// The channels of an input of shape `[batch, channels, ...]`.
class Channels {
 public:
  explicit Channels(const Tensor& input) {
    TORCH_CHECK(
        input.dim() >= 2, composedName(),
        ": expected 'input' to have at least 2 dimensions, but got shape ", input.sizes());
    checkFloating(input, "input");
    shape_.assign(input.dim(), 1);
    shape_[1] = input.size(1);
    for (int64_t dim = 0; dim < input.dim(); ++dim) {
      if (dim != 1) {
        otherDims_.push_back(dim);
      }
    }
  }

  c10::IntArrayRef otherDims() const {
    return otherDims_;
  }

  /// An argument with a value for each channel, widened and shaped to broadcast over the input.
  Tensor spread(const Tensor& values, const char* argument) const {
    checkShape(values, argument, {shape_[1]});
    return widened(values).view(shape_);
  }

 private:
  at::DimVector shape_;
  at::DimVector otherDims_;
};

/// Zero where it would be infinite, so that a constant channel normalizes to zero.
Tensor inverseDeviation(const Tensor& variance, double eps) {
  const Tensor padded = variance.add(eps);
  return padded.rsqrt().masked_fill_(padded.eq(0), 0);
}

std::tuple<Tensor, Tensor> stats(const Tensor& input, double eps) {
  const Channels channels(input);
  const auto [variance, mean] =
      at::var_mean(widened(input), channels.otherDims(), /*correction=*/c10::Scalar(0));
  return {mean, inverseDeviation(variance, eps)};
}

void moveTowards(
    const Tensor& running, const char* argument, const Tensor& value, double momentum) {
  checkShape(running, argument, value.sizes());
  running.copy_(widened(running).mul(1 - momentum).add_(value, momentum));
}

/// Merges the statistics of several batches, one in each row, and updates the running ones.
std::tuple<Tensor, Tensor> gatherStatsWithCounts(
    const Tensor& /*input*/,
    const Tensor& mean,
    const Tensor& invstd,
    const OptionalTensor& runningMean,
    const OptionalTensor& runningVar,
    double momentum,
    double eps,
    const Tensor& counts) {
  checkDims(mean, "mean", 2);
  checkFloating(mean, "mean");
  checkShape(invstd, "invstd", mean.sizes());
  checkShape(counts, "counts", {mean.size(0)});

  const Tensor means = widened(mean);
  const Tensor sizes = counts.to(means.scalar_type()).unsqueeze(1);
  const Tensor total = sizes.sum();
  // `invstd` is zero for an empty batch, and for a constant one when `eps` is.
  const Tensor variances = widened(invstd).pow(-2).sub_(eps).masked_fill_(invstd.eq(0), 0);
  const Tensor merged = means.mul(sizes).sum(0).div_(total);
  const Tensor squares = means.sub(merged).square_().add_(variances).mul_(sizes).sum(0);
  if (given(runningMean)) {
    moveTowards(*runningMean, "running_mean", merged, momentum);
  }
  if (given(runningVar)) {
    moveTowards(*runningVar, "running_var", squares.div(total.sub(1)), momentum);
  }
  return {merged, inverseDeviation(squares.div(total), eps)};
}

std::tuple<Tensor, Tensor> gatherStats(
    const Tensor& input,
    const Tensor& mean,
    const Tensor& invstd,
    const OptionalTensor& runningMean,
    const OptionalTensor& runningVar,
    double momentum,
    double eps,
    int64_t count) {
  checkDims(mean, "mean", 2);
  const Tensor counts = at::full({mean.size(0)}, count, mean.options().dtype(at::kLong));
  return gatherStatsWithCounts(input, mean, invstd, runningMean, runningVar, momentum, eps, counts);
}

Tensor normalize(
    const Tensor& input,
    const OptionalTensor& weight,
    const OptionalTensor& bias,
    const Tensor& mean,
    const Tensor& invstd,
    double /*eps*/) {
  const Channels channels(input);
  Tensor scale = channels.spread(invstd, "invstd");
  if (given(weight)) {
    scale = scale.mul(channels.spread(*weight, "weight"));
  }
  const Tensor result = input.sub(channels.spread(mean, "mean")).mul_(scale);
  if (given(bias)) {
    result.add_(channels.spread(*bias, "bias"));
  }
  return narrowed(result, input.scalar_type());
}

Tensor& normalizeOut(
    const Tensor& input,
    const OptionalTensor& weight,
    const OptionalTensor& bias,
    const Tensor& mean,
    const Tensor& invstd,
    double eps,
    Tensor& out) {
  return writeOut(out, normalize(input, weight, bias, mean, invstd, eps));
}

/// Returns the two sums that `backwardInput` needs, and the gradients of the weight and the bias.
std::tuple<Tensor, Tensor, Tensor, Tensor> backwardReduce(
    const Tensor& gradOut,
    const Tensor& input,
    const Tensor& mean,
    const Tensor& invstd,
    const OptionalTensor& weight,
    bool forInput,
    bool forWeight,
    bool forBias) {
  const Channels channels(input);
  checkShape(gradOut, "grad_out", input.sizes());
  checkShape(invstd, "invstd", {input.size(1)});
  const Tensor grad = widened(gradOut);
  const Tensor sum = grad.sum(channels.otherDims());
  const Tensor centredSum =
      input.sub(channels.spread(mean, "mean")).mul_(grad).sum(channels.otherDims());
  const c10::ScalarType dtype = given(weight) ? weight->scalar_type() : sum.scalar_type();
  return {
      forInput ? sum : Tensor(), forInput ? centredSum : Tensor(),
      forWeight ? narrowed(centredSum.mul(invstd), dtype) : Tensor(),
      // A copy, since the caller reduces `sum` across processes.
      forBias ? sum.to(dtype, /*non_blocking=*/false, /*copy=*/true) : Tensor()};
}

Tensor backwardInput(
    const Tensor& gradOut,
    const Tensor& input,
    const Tensor& mean,
    const Tensor& invstd,
    const OptionalTensor& weight,
    const Tensor& sum,
    const Tensor& centredSum,
    const Tensor& counts) {
  const Channels channels(input);
  checkShape(gradOut, "grad_out", input.sizes());
  const Tensor total = counts.sum();
  const Tensor inverse = channels.spread(invstd, "invstd");
  const Tensor slope = channels.spread(centredSum, "sum_dy_xmu").div(total).mul_(inverse.square());
  const Tensor result = input.sub(channels.spread(mean, "mean"))
                            .mul_(slope.neg())
                            .add_(gradOut)
                            .sub_(channels.spread(sum, "sum_dy").div(total));
  result.mul_(given(weight) ? inverse.mul(channels.spread(*weight, "weight")) : inverse);
  return narrowed(result, input.scalar_type());
}

/// Returns the gradients of the input and of the weight.
std::tuple<Tensor, Tensor> rmsNormGradients(
    const Tensor& gradOut,
    const Tensor& input,
    c10::IntArrayRef shape,
    const Tensor& rstd,
    const OptionalTensor& weight,
    std::array<bool, 2> wanted) {
  const int64_t leading = input.dim() - std::ssize(shape);
  TORCH_CHECK(
      !shape.empty() && leading >= 0 && input.sizes().slice(leading) == shape, composedName(),
      ": expected the shape of 'input' to end with ", shape, ", but got ", input.sizes());
  const int64_t rows = c10::multiply_integers(input.sizes().slice(0, leading));
  const int64_t width = c10::multiply_integers(shape);
  TORCH_CHECK(
      rstd.numel() == rows, composedName(), ": expected 'rstd' to have ", rows,
      " elements, but got shape ", rstd.sizes());
  checkFloating(input, "input");
  checkShape(gradOut, "grad_out", input.sizes());
  checkShape(weight.value_or(Tensor()), "weight", shape);

  const Tensor scale = widened(rstd).reshape({rows, 1});
  const Tensor normal = input.reshape({rows, width}).mul(scale);
  const Tensor grad = widened(gradOut).reshape({rows, width});
  Tensor gradInput;
  Tensor gradWeight;
  if (wanted[0]) {
    const Tensor gradNormal = given(weight) ? grad.mul(weight->reshape({width})) : grad;
    const Tensor along = gradNormal.mul(normal).mean(1, /*keepdim=*/true);
    gradInput = narrowed(gradNormal.sub(normal.mul(along)).mul_(scale), input.scalar_type())
                    .reshape(input.sizes());
  }
  if (wanted[1] && given(weight)) {
    gradWeight = narrowed(grad.mul(normal).sum(0), weight->scalar_type()).view(shape);
  }
  return {gradInput, gradWeight};
}

} // namespace

void adapters::rmsNormBackward(const HostCall& call, Next /*next*/) {
  static const auto kernel =
      c10::KernelFunction::makeFromUnboxedFunction(TORCH_FN(rmsNormGradients));
  const ComposedScope scope(call.op);
  kernel.callBoxed(call.op, c10::DispatchKeySet(), &call.stack);
}

TORCH_LIBRARY_IMPL(aten, PrivateUse1, m) {
  m.impl("batch_norm_stats", composed<stats>());
  m.impl("batch_norm_gather_stats", composed<gatherStats>());
  m.impl("batch_norm_gather_stats_with_counts", composed<gatherStatsWithCounts>());
  m.impl("batch_norm_elemt", composed<normalize>());
  m.impl("batch_norm_elemt.out", composed<normalizeOut>());
  m.impl("batch_norm_backward_reduce", composed<backwardReduce>());
  m.impl("batch_norm_backward_elemt", composed<backwardInput>());
}

} // namespace openreg
