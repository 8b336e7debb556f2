// One time step of an LSTM and of a GRU, after its two matrix products. Core builds every
// recurrent module on these, on any device but the CPU. Each forward saves a workspace that only
// its backward reads; double backward is core's own.
#include <ATen/ops/cat.h>
#include <ATen/ops/sigmoid_backward.h>
#include <ATen/ops/tanh_backward.h>
#include <ATen/ops/zeros_like.h>

#include <algorithm>
#include <array>

#include "aten/composed/Composed.h"

namespace openreg {
namespace {

using at::Tensor;
using OptionalTensor = std::optional<Tensor>;

constexpr int64_t kLstmGates = 4; // Input, forget, cell, output.
constexpr int64_t kGruGates = 3; // Reset, update, new.
constexpr int64_t kGruSaved = 5; // The gates, the old state, and the hidden part of the new gate.

/// Cuts `[batch, N * hidden]` into N views of `[batch, hidden]`.
template <size_t N>
std::array<Tensor, N> columns(const Tensor& matrix) {
  std::array<int64_t, N> widths{};
  widths.fill(matrix.size(1) / static_cast<int64_t>(N));
  std::array<Tensor, N> parts;
  std::ranges::move(matrix.split_with_sizes(widths, 1), parts.begin());
  return parts;
}

void checkCell(
    int64_t gates,
    const Tensor& inputGates,
    const Tensor& hiddenGates,
    const Tensor& state,
    const char* stateName,
    const OptionalTensor& inputBias,
    const OptionalTensor& hiddenBias) {
  checkDims(state, stateName, 2);
  const int64_t width = gates * state.size(1);
  const auto check = [&](const Tensor& tensor, const char* name, c10::IntArrayRef shape) {
    checkShape(tensor, name, shape);
    checkDtype(tensor, name, state.scalar_type());
  };
  check(inputGates, "input_gates", {state.size(0), width});
  check(hiddenGates, "hidden_gates", {state.size(0), width});
  TORCH_CHECK(
      given(inputBias) == given(hiddenBias), composedName(),
      ": expected both 'input_bias' and 'hidden_bias', or neither");
  if (given(inputBias)) {
    check(*inputBias, "input_bias", {width});
    check(*hiddenBias, "hidden_bias", {width});
  }
}

Tensor plusBias(const Tensor& gates, const OptionalTensor& bias) {
  return given(bias) ? widened(gates).add(*bias) : widened(gates);
}

std::tuple<Tensor, Tensor, Tensor> lstmCell(
    const Tensor& inputGates,
    const Tensor& hiddenGates,
    const Tensor& cx,
    const OptionalTensor& inputBias,
    const OptionalTensor& hiddenBias) {
  checkCell(kLstmGates, inputGates, hiddenGates, cx, "cx", inputBias, hiddenBias);
  const auto sums =
      columns<kLstmGates>(plusBias(hiddenGates, hiddenBias).add(plusBias(inputGates, inputBias)));
  const std::array gates{sums[0].sigmoid(), sums[1].sigmoid(), sums[2].tanh(), sums[3].sigmoid()};
  const auto& [in, forget, cell, out] = gates;
  const Tensor cy = forget.mul(cx).add_(in.mul(cell));
  const Tensor hy = out.mul(cy.tanh());
  const c10::ScalarType dtype = cx.scalar_type();
  return {narrowed(hy, dtype), narrowed(cy, dtype), narrowed(at::cat(gates, 1), dtype)};
}

/// Returns the gradients of the gates, of `cx` and of the bias.
std::tuple<Tensor, Tensor, Tensor> lstmCellBackward(
    const OptionalTensor& gradHy,
    const OptionalTensor& gradCy,
    const Tensor& cx,
    const Tensor& cy,
    const Tensor& workspace,
    bool hasBias) {
  if (!given(gradHy) && !given(gradCy)) {
    return {};
  }
  checkDims(cx, "cx", 2);
  checkShape(cy, "cy", cx.sizes());
  checkShape(gradHy.value_or(Tensor()), "grad_hy", cx.sizes());
  checkShape(gradCy.value_or(Tensor()), "grad_cy", cx.sizes());
  checkShape(workspace, "workspace", {cx.size(0), kLstmGates * cx.size(1)});

  const auto [in, forget, cell, out] = columns<kLstmGates>(widened(workspace));
  const Tensor squashed = widened(cy).tanh();
  const Tensor gradH = given(gradHy) ? *gradHy : at::zeros_like(cy);
  const Tensor gradC = at::tanh_backward(out.mul(gradH), squashed);
  if (given(gradCy)) {
    gradC.add_(*gradCy);
  }
  const Tensor gradGates = at::cat(
      {at::sigmoid_backward(gradC.mul(cell), in), at::sigmoid_backward(gradC.mul(cx), forget),
       at::tanh_backward(gradC.mul(in), cell), at::sigmoid_backward(squashed.mul(gradH), out)},
      1);
  const c10::ScalarType dtype = cx.scalar_type();
  return {
      narrowed(gradGates, dtype), narrowed(gradC.mul_(forget), dtype),
      hasBias ? narrowed(gradGates.sum(0), dtype) : Tensor()};
}

std::tuple<Tensor, Tensor> gruCell(
    const Tensor& inputGates,
    const Tensor& hiddenGates,
    const Tensor& hx,
    const OptionalTensor& inputBias,
    const OptionalTensor& hiddenBias) {
  checkCell(kGruGates, inputGates, hiddenGates, hx, "hx", inputBias, hiddenBias);
  const auto [inputReset, inputUpdate, inputFresh] =
      columns<kGruGates>(plusBias(inputGates, inputBias));
  const auto [hiddenReset, hiddenUpdate, hiddenFresh] =
      columns<kGruGates>(plusBias(hiddenGates, hiddenBias));
  const Tensor reset = inputReset.add(hiddenReset).sigmoid_();
  const Tensor update = inputUpdate.add(hiddenUpdate).sigmoid_();
  const Tensor fresh = inputFresh.add(hiddenFresh.mul(reset)).tanh_();
  const Tensor old = widened(hx);
  const Tensor hy = old.sub(fresh).mul_(update).add_(fresh);
  const c10::ScalarType dtype = hx.scalar_type();
  return {
      narrowed(hy, dtype), narrowed(at::cat({reset, update, fresh, old, hiddenFresh}, 1), dtype)};
}

/// Returns the gradients of the five arguments of `gruCell`.
std::tuple<Tensor, Tensor, Tensor, Tensor, Tensor> gruCellBackward(
    const Tensor& gradHy, const Tensor& workspace, bool hasBias) {
  checkDims(gradHy, "grad_hy", 2);
  checkShape(workspace, "workspace", {gradHy.size(0), kGruSaved * gradHy.size(1)});

  const auto [reset, update, fresh, old, hiddenFresh] = columns<kGruSaved>(widened(workspace));
  const Tensor gradHx = update.mul(gradHy);
  const Tensor gradFresh = at::tanh_backward(gradHy.sub(gradHx), fresh);
  const Tensor gradUpdate = at::sigmoid_backward(old.sub(fresh).mul_(gradHy), update);
  const Tensor gradReset = at::sigmoid_backward(gradFresh.mul(hiddenFresh), reset);
  const Tensor gradInput = at::cat({gradReset, gradUpdate, gradFresh}, 1);
  const Tensor gradHidden = at::cat({gradReset, gradUpdate, gradFresh.mul_(reset)}, 1);
  const c10::ScalarType dtype = gradHy.scalar_type();
  return {
      narrowed(gradInput, dtype), narrowed(gradHidden, dtype), narrowed(gradHx, dtype),
      hasBias ? narrowed(gradInput.sum(0), dtype) : Tensor(),
      hasBias ? narrowed(gradHidden.sum(0), dtype) : Tensor()};
}

/// Core's derivatives of the cells cover neither forward mode nor complex numbers, both of which
/// work on the CPU. For those, autograd follows the steps of `cell` instead.
template <auto* cell>
void differentiate(const c10::OperatorHandle& op, c10::Stack* stack) {
  const auto needsSteps = [](const c10::IValue& value) {
    return value.isTensor() && value.toTensor().defined() &&
        (value.toTensor().is_complex() || value.toTensor()._fw_grad(/*level=*/0).defined());
  };
  if (std::ranges::any_of(torch::jit::last(*stack, op.schema().arguments().size()), needsSteps)) {
    callComposed<cell, Steps::Recorded>(op, stack);
  } else {
    op.callBoxedForDispatchKey(c10::DispatchKey::Autograd, *stack);
  }
}

} // namespace

TORCH_LIBRARY_IMPL(aten, PrivateUse1, m) {
  m.impl("_thnn_fused_lstm_cell", composed<lstmCell>());
  m.impl("_thnn_fused_lstm_cell_backward_impl", composed<lstmCellBackward>());
  m.impl("_thnn_fused_gru_cell", composed<gruCell>());
  m.impl("_thnn_fused_gru_cell_backward", composed<gruCellBackward>());
}

TORCH_LIBRARY_IMPL(aten, AutogradPrivateUse1, m) {
  using torch::CppFunction;
  m.impl("_thnn_fused_lstm_cell", CppFunction::makeFromBoxedFunction<&differentiate<lstmCell>>());
  m.impl("_thnn_fused_gru_cell", CppFunction::makeFromBoxedFunction<&differentiate<gruCell>>());
}

} // namespace openreg
