// CUDA's dropout. The mask comes from an operator of our own, because the fallback and captured
// graphs hand the device's generator only to an operator that has such an argument.
#include <ATen/Parallel.h>
#include <ATen/ceil_div.h>
#include <ATen/ops/dropout_native.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/empty_like.h>
#include <ATen/ops/ones_like.h>
#include <ATen/ops/zeros_like.h>
#include <torch/library.h>

#include "runtime/QuietWarnings.h"
#include "simulator/cards/Samplers.h"

namespace openreg::cards {
namespace {

using at::Tensor;

/// A thread takes `width` neighbours in memory at a time, or else four elements that are a whole
/// grid apart in row-major order.
void drawMask(const Tensor& mask, double keep, int64_t width, const MaybeGenerator& generator) {
  const int64_t size = mask.numel();
  const int64_t threads = threadsFor(size);
  const Draws draws = philox(generator).reserve(4 * at::ceil_div(size, 4 * threads));
  const Tensor target = width > 1 ? mask : mask.contiguous();
  auto* const kept = target.mutable_data_ptr<bool>();
  const int64_t perDraw = width == 2 ? 2 : 4;
  const int64_t drawsPerTurn = at::ceil_div<int64_t>(width, 4);
  const int64_t count = width > 1 ? size / perDraw : threads * at::ceil_div(size, 4 * threads);
  at::parallel_for(0, count, 4096, [&](int64_t begin, int64_t end) {
    for (int64_t item = begin; item < end; ++item) {
      const int64_t thread = item / drawsPerTurn % threads;
      const int64_t turn = item / drawsPerTurn / threads;
      const Words words = draws.of(thread, turn * drawsPerTurn + item % drawsPerTurn);
      for (int64_t lane = 0; lane < perDraw; ++lane) {
        const int64_t i = width > 1 ? item * perDraw + lane : (turn * 4 + lane) * threads + thread;
        if (i < size) {
          kept[i] = toUniform(words[lane]) < static_cast<float>(keep);
        }
      }
    }
  });
  mask.copy_(target);
}

/// How many elements CUDA would load at once.
int64_t vectorWidth(const Tensor& input) {
  int64_t width = input.is_non_overlapping_and_dense() ? 16 / input.element_size() : 1;
  while (input.numel() % width != 0 || input.storage_offset() % width != 0) {
    width /= 2;
  }
  return width;
}

std::tuple<Tensor, Tensor> fusedDropout(const Tensor& input, double p, std::optional<bool> train) {
  if (!train.value_or(true)) {
    return {input.clone(), at::ones_like(input, at::kBool)};
  }
  if (p == 1 || input.numel() == 0) {
    return {at::zeros_like(input), at::zeros_like(input, at::kBool)};
  }
  TORCH_CHECK_NOT_IMPLEMENTED(
      input.is_floating_point(), "\"fused_dropout\" not implemented for '", input.scalar_type(),
      "'");
  static const auto op = c10::Dispatcher::singleton()
                             .findSchemaOrThrow("openreg_cards::dropout_mask_", "")
                             .typed<decltype(drawMask)>();
  const Tensor mask = at::empty_like(input, at::kBool);
  op.call(mask, 1 - p, vectorWidth(input), std::nullopt);
  const double keep = input.scalar_type() == at::kDouble ? 1 - p : static_cast<float>(1 - p);
  return {input.mul(mask).mul_(1 / keep), mask};
}

const bool dropoutIsAdded = addSamplers({{"openreg_cards::dropout_mask_", sampler<drawMask>()}});

} // namespace

void fuseDropout() {
  // Leaked, since they last as long as the card.
  static auto& own =
      *new torch::Library(torch::Library::DEF, "openreg_cards", std::nullopt, __FILE__, __LINE__);
  static auto& aten =
      *new torch::Library(torch::Library::IMPL, "aten", std::nullopt, __FILE__, __LINE__);
  own.def("dropout_mask_(Tensor(a!) mask, float keep, int width, Generator? generator) -> ()");
  own.impl(
      "dropout_mask_", c10::kMeta, [](const Tensor&, double, int64_t, const MaybeGenerator&) {});
  const QuietWarnings quiet; // Overriding a kernel is the purpose here.
  aten.impl("dropout", c10::DispatchKey::AutogradPrivateUse1, TORCH_FN(at::native::dropout));
  aten.impl("dropout", c10::DispatchKey::PrivateUse1, TORCH_FN(at::native::dropout));
  aten.impl("native_dropout", c10::DispatchKey::PrivateUse1, TORCH_FN(fusedDropout));
}

} // namespace openreg::cards
