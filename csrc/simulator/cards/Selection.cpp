// Random choices of indices. The CPU's kernel runs first, with a spare generator, to check the
// arguments and size the result.
#include <ATen/ceil_div.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/empty_like.h>
#include <ATen/ops/multinomial_cpu_dispatch.h>
#include <ATen/ops/randperm_cpu_dispatch.h>
#include <ATen/ops/searchsorted.h>

#include <algorithm>
#include <cmath>

#include "simulator/cards/Samplers.h"

namespace openreg::cards {
namespace {

using at::Tensor;

/// Sorts by random keys, then shuffles each run of equal ones.
Tensor& randperm(int64_t n, const MaybeGenerator& generator, Tensor& out) {
  at::cpu::randperm_out(out, n, at::detail::createCPUGenerator());
  if (n == 0) {
    return out;
  }
  // Enough bits that all keys differ nine times in ten.
  const auto count = static_cast<double>(n);
  const double keyRange = count - (6 * count * count + 1) / (12 * std::log(0.9));
  const int bits = std::min(64, static_cast<int>(std::ceil(std::log2(keyRange))));
  const int64_t largest = bits <= 32 ? INT32_MAX : INT64_MAX;
  Tensor keys = at::empty({n}, bits <= 32 ? at::kInt : at::kLong);
  integers(keys, -largest - 1, largest, generator);
  if (bits != 32 && bits != 64) { // The sign bit is then left out, and with it the sign.
    keys.bitwise_and_(static_cast<int64_t>((uint64_t{1} << bits) - 1));
  }
  const auto [sorted, order] = keys.to(at::kLong).sort(/*stable=*/true, 0, false);

  const Draws draws = philox(generator).reserve(n);
  const auto* const key = sorted.const_data_ptr<int64_t>();
  auto* const index = order.mutable_data_ptr<int64_t>();
  for (int64_t start = 0, size = 1; start < n; start += size, size = 1) {
    while (start + size < n && key[start + size] == key[start]) {
      ++size;
    }
    at::Philox4_32 next = draws.sequence(start);
    for (int64_t i = size - 1; i > 0; --i) {
      std::swap(index[start + i], index[start + next() % (i + 1)]);
    }
  }
  return out.copy_(order);
}

/// One thread for each sample inverts its row's cumulative distribution.
Tensor drawWithReplacement(const Tensor& rows, int64_t samples, Engine& engine) {
  constexpr int64_t kBlock = 128;
  constexpr int64_t kGridRows = 65535;
  const int64_t count = rows.size(0);
  const Draws draws = engine.reserve(4 * at::ceil_div(count, kGridRows));
  const Tensor uniform = at::empty({count, samples}, at::kFloat);
  auto values = uniform.accessor<float, 2>();
  for (int64_t row = 0; row < count; ++row) {
    const int64_t first = row % kGridRows * at::round_up(samples, kBlock);
    for (int64_t i = 0; i < samples; ++i) {
      values[row][i] = toUniform(draws.of(first + i, row / kGridRows)[0]);
    }
  }
  const Tensor cumulative = rows.div(rows.sum(1, true)).cumsum(1).contiguous();
  const Tensor found = at::searchsorted(cumulative, uniform.to(rows.scalar_type()));
  // Rounding may lead past the last category that is possible, or stop before the first.
  const Tensor possible = rows.gt(0).to(at::kByte);
  const Tensor last = possible.flip(1).argmax(1, true).neg_().add_(rows.size(1) - 1);
  return found.clamp(possible.argmax(1, true), last);
}

Tensor& multinomialOut(
    const Tensor& weights, int64_t samples, bool replaces, MaybeGenerator generator, Tensor& out) {
  at::cpu::multinomial_out(out, weights, samples, replaces, at::detail::createCPUGenerator());
  if (out.numel() == 0) {
    return out;
  }
  if (replaces && samples > 1) {
    const Tensor rows = weights.reshape({-1, weights.size(-1)});
    return out.copy_(drawWithReplacement(rows, samples, philox(generator)).view(out.sizes()));
  }
  // The categories race with exponential clocks, and the first to finish are taken.
  Tensor clocks = at::empty_like(weights);
  const Tensor speeds = weights.div(exponential(clocks, 1, std::move(generator)));
  return out.copy_(samples == 1 ? speeds.argmax(-1, true) : std::get<1>(speeds.topk(samples)));
}

Tensor multinomial(
    const Tensor& weights, int64_t samples, bool replaces, MaybeGenerator generator) {
  Tensor out = at::empty({0}, at::kLong);
  return multinomialOut(weights, samples, replaces, std::move(generator), out);
}

const bool selectionsAreAdded = addSamplers({
    {"aten::multinomial", sampler<multinomial>()},
    {"aten::multinomial.out", sampler<multinomialOut>()},
    {"aten::randperm.generator_out", sampler<randperm>()},
});

} // namespace
} // namespace openreg::cards
