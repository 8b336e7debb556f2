/// The functions in which a lane of the result depends on other lanes of the operands.
#pragma once

#include <ATen/cpu/vec/vec.h>

#include <algorithm>

#include "simulator/triton/Lanes.h"

namespace openreg::triton {
namespace {

/// Returns the end of what it wrote.
template <typename T>
T* copyStrided(T* to, const T* from, int64_t rank, const int64_t* axes) {
  const int64_t size = axes[0];
  const int64_t stride = axes[1];
  if (rank > 1) {
    for (int64_t i = 0; i < size; ++i) {
      to = copyStrided(to, from + (i * stride), rank - 1, axes + 2);
    }
    return to;
  }
  if (stride == 0) {
    return std::fill_n(to, size, T(*from));
  }
  if (stride == 1) {
    return std::copy_n(from, size, to);
  }
  for (int64_t i = 0; i < size; ++i) {
    to[i] = from[i * stride];
  }
  return to + size;
}

/// The details are a rank, and then the size and the operand's stride for each axis of the result.
template <typename T>
void copyBlock(const Call& call) {
  copyStrided(
      static_cast<T*>(call.result), static_cast<const T*>(call.operands[0]), call.details[0],
      call.details + 1);
}

/// The detail is the count of the first operand's lanes, which the second chooses among.
template <typename T>
void gatherBlock(const Call& call) {
  const auto* const from = static_cast<const T*>(call.operands[0]);
  const auto* const indices = static_cast<const uint32_t*>(call.operands[1]);
  for (int64_t i = 0; i < call.count; ++i) {
    static_cast<T*>(call.result)[i] = from[indices[i] % call.details[0]];
  }
}

/// The detail is the count of the operand's lanes. Those that have no bin are dropped.
inline void histogramOf(const Call& call) {
  auto* const bins = static_cast<int32_t*>(call.result);
  std::fill_n(bins, call.count, 0);
  for (const uint32_t value :
       std::span(static_cast<const uint32_t*>(call.operands[0]), call.details[0])) {
    if (value < call.count) {
      ++bins[value];
    }
  }
}

/// `a @ b + c` for `kRows` rows by two vectors, which stay in registers.
template <int kRows>
void multiplyTile(
    float* out, const float* a, const float* b, const float* c, int64_t k, int64_t n) {
  using Floats = at::vec::Vectorized<float>;
  constexpr int64_t kWidth = Floats::size();
  std::array<Floats, size_t{2} * kRows> sums;
  for (int i = 0; i < 2 * kRows; ++i) {
    sums[i] = Floats::loadu(c + (i / 2 * n) + (i % 2 * kWidth));
  }
  for (int64_t step = 0; step < k; ++step) {
    for (int i = 0; i < 2 * kRows; ++i) {
      const Floats right = Floats::loadu(b + (step * n) + (i % 2 * kWidth));
      sums[i] = at::vec::fmadd(Floats(a[(i / 2 * k) + step]), right, sums[i]);
    }
  }
  for (int i = 0; i < 2 * kRows; ++i) {
    sums[i].store(out + (i / 2 * n) + (i % 2 * kWidth));
  }
}

/// `a @ b + c`. The details are M, K and N, and any further lanes are a batch.
template <typename T>
void multiplyBlocks(const Call& call) {
  constexpr int64_t kRows = 4;
  constexpr int64_t kColumns = int64_t{2} * at::vec::Vectorized<float>::size();
  const int64_t m = call.details[0];
  const int64_t k = call.details[1];
  const int64_t n = call.details[2];
  const bool hasTiles = std::is_same_v<T, float> && m % kRows == 0 && n % kColumns == 0;
  for (int64_t row = 0; row < call.count / n; row += hasTiles ? kRows : 1) {
    T* const out = static_cast<T*>(call.result) + (row * n);
    const T* const a = static_cast<const T*>(call.operands[0]) + (row * k);
    const T* const b = static_cast<const T*>(call.operands[1]) + (row / m * k * n);
    const T* const c = static_cast<const T*>(call.operands[2]) + (row * n);
    if constexpr (std::is_same_v<T, float>) {
      if (hasTiles) {
        for (int64_t column = 0; column < n; column += kColumns) {
          multiplyTile<kRows>(out + column, a, b + column, c + column, k, n);
        }
        continue;
      }
    }
    std::copy_n(c, n, out);
    for (int64_t step = 0; step < k; ++step) {
      for (int64_t column = 0; column < n; ++column) {
        out[column] += a[step] * b[(step * n) + column];
      }
    }
  }
}

} // namespace
} // namespace openreg::triton
