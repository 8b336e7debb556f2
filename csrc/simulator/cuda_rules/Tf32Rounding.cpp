#include "simulator/cuda_rules/Tf32Rounding.h"

#include <ATen/Parallel.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/mm_cpu_dispatch.h>
#include <ATen/ops/zeros.h>

#include <bit>
#include <cmath>

#ifdef __x86_64__
#define OPENREG_FOR_EACH_WIDTH [[gnu::target_clones("avx512f", "avx2", "default")]]
#else
#define OPENREG_FOR_EACH_WIDTH
#endif

namespace openreg::rules {
namespace {

constexpr int64_t kFewRows = 64;
constexpr int64_t kPanelElements = int64_t{1} << 17U;
/// Narrower panels would make each product mostly overhead.
constexpr int64_t kLeastPanelLines = 16;

/// Up to this many rows, rounding anew for each pair of them beats storing what was rounded.
constexpr int64_t kFewestRows = 4;

inline float roundFloat(float value) {
  const auto nearest = std::bit_cast<float>((std::bit_cast<uint32_t>(value) + 0x1000) & ~0x1FFFU);
  return std::isnan(value) ? value : nearest;
}

/// `to` may be `from`.
OPENREG_FOR_EACH_WIDTH void roundFloats(const float* from, float* to, int64_t count) {
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) {
    to[i] = roundFloat(from[i]);
  }
}

/// The products of two rows, which are rounded already, with a column that is not.
OPENREG_FOR_EACH_WIDTH std::pair<float, float> multiplyTwoRows(
    const float* upper, const float* lower, const float* column, int64_t count) {
  float upperSum = 0;
  float lowerSum = 0;
#pragma omp simd reduction(+ : upperSum, lowerSum)
  for (int64_t i = 0; i < count; ++i) {
    const float factor = roundFloat(column[i]);
    upperSum += upper[i] * factor;
    lowerSum += lower[i] * factor;
  }
  return {upperSum, lowerSum};
}

/// All three are contiguous.
void multiplyByColumns(
    const at::Tensor& rows, const at::Tensor& columns, const at::Tensor& product) {
  const int64_t height = rows.size(0);
  const int64_t length = rows.size(1);
  const int64_t width = columns.size(0);
  const auto* const left = rows.const_data_ptr<float>();
  const auto* const right = columns.const_data_ptr<float>();
  auto* const sums = product.mutable_data_ptr<float>();
  at::parallel_for(0, width, kLeastPanelLines, [&](int64_t begin, int64_t end) {
    for (int64_t column = begin; column < end; ++column) {
      for (int64_t upper = 0; upper < height; upper += 2) {
        const int64_t lower = std::min(upper + 1, height - 1);
        std::tie(sums[(upper * width) + column], sums[(lower * width) + column]) = multiplyTwoRows(
            left + (upper * length), left + (lower * length), right + (column * length), length);
      }
    }
  });
}

/// Calls `use(panel, start)` with rounded copies of the rows from `begin` to `end` of a contiguous
/// matrix, a few at a time.
void forEachPanel(
    const at::Tensor& matrix,
    int64_t begin,
    int64_t end,
    c10::function_ref<void(const at::Tensor& panel, int64_t start)> use) {
  const int64_t width = matrix.size(1);
  const int64_t lines = std::max(kLeastPanelLines, kPanelElements / width);
  const at::Tensor buffer = at::empty({lines, width}, matrix.options());
  for (int64_t start = begin; start < end; start += lines) {
    const at::Tensor panel = buffer.narrow(0, 0, std::min(lines, end - start));
    roundFloats(
        matrix.const_data_ptr<float>() + (start * width), panel.mutable_data_ptr<float>(),
        panel.numel());
    use(panel, start);
  }
}

} // namespace

at::Tensor roundToTf32(const at::Tensor& factor) {
  at::Tensor rounded = factor.clone(); // Dense, whatever its layout.
  auto* const values = static_cast<float*>(rounded.mutable_data_ptr());
  roundFloats(values, values, static_cast<int64_t>(rounded.nbytes() / sizeof(float)));
  return rounded;
}

bool hasFewRows(const at::Tensor& left, const at::Tensor& right) {
  const auto isPlainMatrix = [](const at::Tensor& factor) {
    return factor.dim() == 2 && factor.scalar_type() == at::kFloat && !factor.is_neg();
  };
  return isPlainMatrix(left) && isPlainMatrix(right) && left.size(1) == right.size(0) &&
      left.size(0) <= kFewRows && right.numel() > 2 * kPanelElements &&
      right.is_non_overlapping_and_dense();
}

at::Tensor multiplyInPanels(const at::Tensor& left, const at::Tensor& right) {
  const at::Tensor rows = roundToTf32(left);
  at::Tensor product = at::zeros({left.size(0), right.size(1)}, left.options());
  if (right.is_contiguous()) { // Each panel adds to the whole product.
    forEachPanel(right, 0, right.size(0), [&](const at::Tensor& panel, int64_t start) {
      product.addmm_(rows.narrow(1, start, panel.size(0)), panel);
    });
    return product;
  }
  const at::Tensor columns = right.t();
  if (rows.size(0) <= kFewestRows) {
    multiplyByColumns(rows.contiguous(), columns, product);
    return product;
  }
  at::parallel_for(0, columns.size(0), kLeastPanelLines, [&](int64_t begin, int64_t end) {
    const c10::impl::ExcludeDispatchKeyGuard plain(
        c10::autograd_dispatch_keyset_with_ADInplaceOrView);
    forEachPanel(columns, begin, end, [&](const at::Tensor& panel, int64_t start) {
      at::Tensor part = product.narrow(1, start, panel.size(0));
      at::cpu::mm_out(part, rows, panel.t());
    });
  });
  return product;
}

} // namespace openreg::rules
