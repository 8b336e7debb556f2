// An LSTM a whole layer at a time, which is several times faster than a step at a time.
//
// CUDA does this with cuDNN and the CPU with oneDNN, but core offers other devices only the cells.
// So this replaces core's composite, and reaches oneDNN's layer through the fallback. A vendor
// calls its own library here, or deletes the file.
#include <ATen/Context.h>
#include <ATen/TensorSubclassLikeUtils.h>
#include <ATen/autocast_mode.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/dropout.h>
#include <ATen/ops/lstm_native.h>
#include <ATen/ops/mkldnn_rnn_layer.h>
#include <ATen/ops/stack.h>
#include <torch/library.h>

#include <array>

#include "aten/fallback/FallbackPlan.h"
#include "runtime/Device.h"
#include "runtime/Profile.h"

namespace openreg {
namespace {

using at::Tensor;

constexpr int64_t kGates = 4;
constexpr int64_t kOneDnnLstm = 2; // The layer's `mode`.

/// Once autocast has had its way. Like cuDNN's, the layer casts its arguments once.
c10::ScalarType dtypeOf(const Tensor& tensor) {
  return at::autocast::is_autocast_enabled(kOpenReg) && at::autocast::is_eligible(tensor, kOpenReg)
      ? at::autocast::get_autocast_dtype(kOpenReg)
      : tensor.scalar_type();
}

Tensor asLayerInput(const Tensor& tensor) {
  return at::autocast::cached_cast(dtypeOf(tensor), tensor, kOpenReg).contiguous();
}

/// oneDNN has 16-bit floats on few hosts, so those need a kernel that stands in for it.
bool isLayerDtype(c10::ScalarType dtype) {
  static const bool takesHalves = std::ranges::any_of(fallbackHandlers.all(), [](auto* handler) {
    return handler->tier == FallbackHandler::Tier::Kernel &&
        handler->stepFor(findOperator("aten::mkldnn_rnn_layer"));
  });
  return dtype == at::kFloat || (takesHalves && (dtype == at::kHalf || dtype == at::kBFloat16));
}

/// Whether the layer kernel takes this call. It checks little, so malformed calls are left to
/// core as well as projections, other dtypes, forward mode and tracing.
bool fitsLayerKernel(
    const Tensor& steps,
    at::TensorList state,
    at::TensorList weights,
    bool hasBiases,
    int64_t layers,
    int64_t directions) {
  if (profile().hasCudasFootprint()) { // oneDNN's workspace is three times a GPU's.
    return false;
  }
  const int64_t perCell = hasBiases ? 4 : 2;
  if (!at::hasMKLDNN() || !at::globalContext().userEnabledMkldnn() ||
      !isLayerDtype(dtypeOf(steps)) || at::isTensorSubclassLike(steps) || steps.numel() == 0 ||
      state.size() != 2 || state[0].dim() != 3 ||
      std::ssize(weights) != layers * directions * perCell) {
    return false;
  }
  const auto fits = [&](const Tensor& tensor, c10::IntArrayRef shape) {
    return !at::isTensorSubclassLike(tensor) && tensor.sizes() == shape &&
        dtypeOf(tensor) == dtypeOf(steps) && tensor.device() == steps.device() &&
        !tensor._fw_grad(/*level=*/0).defined();
  };
  const int64_t hidden = state[0].size(2);
  const std::array stateShape{layers * directions, steps.size(1), hidden};
  if (!fits(steps, steps.sizes()) || !fits(state[0], stateShape) || !fits(state[1], stateShape)) {
    return false;
  }
  for (int64_t cell = 0; cell < layers * directions; ++cell) {
    const at::TensorList own = weights.slice(cell * perCell, perCell);
    const int64_t inputs = cell < directions ? steps.size(2) : directions * hidden;
    if (!fits(own[0], {kGates * hidden, inputs}) || !fits(own[1], {kGates * hidden, hidden})) {
      return false;
    }
    if (hasBiases && (!fits(own[2], {kGates * hidden}) || !fits(own[3], {kGates * hidden}))) {
      return false;
    }
  }
  return true;
}

std::tuple<Tensor, Tensor, Tensor> lstm(
    const Tensor& input,
    at::TensorList state,
    at::TensorList weights,
    bool hasBiases,
    int64_t layers,
    double dropout,
    bool train,
    bool bidirectional,
    bool batchFirst) {
  const int64_t directions = bidirectional ? 2 : 1;
  if (input.dim() != 3 ||
      !fitsLayerKernel(
          batchFirst ? input.transpose(0, 1) : input, state, weights, hasBiases, layers,
          directions)) {
    return at::native::lstm(
        input, state, weights, hasBiases, layers, dropout, train, bidirectional, batchFirst);
  }

  const int64_t perCell = hasBiases ? 4 : 2;
  const int64_t hidden = state[0].size(2);
  Tensor steps = asLayerInput(batchFirst ? input.transpose(0, 1) : input);
  const Tensor noBias = hasBiases ? Tensor() : steps.new_zeros({kGates * hidden});
  std::vector<Tensor> lastH;
  std::vector<Tensor> lastC;
  for (int64_t layer = 0; layer < layers; ++layer) {
    if (layer > 0) {
      steps = at::dropout(steps, dropout, train);
    }
    std::vector<Tensor> outputs;
    for (int64_t direction = 0; direction < directions; ++direction) {
      const int64_t cell = (layer * directions) + direction;
      const at::TensorList own = weights.slice(cell * perCell, perCell);
      auto [output, h, c, workspace] = at::mkldnn_rnn_layer(
          steps, asLayerInput(own[0]), asLayerInput(own[1]),
          hasBiases ? asLayerInput(own[2]) : noBias, hasBiases ? asLayerInput(own[3]) : noBias,
          asLayerInput(state[0][cell]), asLayerInput(state[1][cell]),
          /*reverse=*/direction == 1, /*batch_sizes=*/{}, kOneDnnLstm, hidden, layers,
          /*has_biases=*/true, bidirectional, /*batch_first=*/false, train);
      outputs.push_back(std::move(output));
      lastH.push_back(std::move(h));
      lastC.push_back(std::move(c));
    }
    steps = bidirectional ? at::cat(outputs, 2) : outputs[0];
  }
  return {batchFirst ? steps.transpose(0, 1) : steps, at::stack(lastH), at::stack(lastC)};
}

} // namespace

// Above autograd, so that the operators it calls supply the gradient.
TORCH_LIBRARY_IMPL(aten, AutogradPrivateUse1, m) {
  m.impl("lstm.input", TORCH_FN(lstm));
}

// Inference mode skips the key above.
TORCH_LIBRARY_IMPL(aten, PrivateUse1, m) {
  m.impl("lstm.input", TORCH_FN(lstm));
}

} // namespace openreg
