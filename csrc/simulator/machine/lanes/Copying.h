/// Moves lanes about, within registers or between them and memory.
#pragma once

#include <ATen/cpu/vec/vec.h>

namespace openreg::machine {
namespace {

/// `memcpy` takes several times as long over a row of a few KiB, with its string instructions.
template <typename From, typename To>
C10_ALWAYS_INLINE void copyRun(const From* from, int64_t count, To* to) {
  int64_t done = 0;
  if constexpr (sizeof(From) == sizeof(To)) {
    using Bytes = at::vec::Vectorized<int8_t>;
    constexpr auto kInAVector = static_cast<int64_t>(Bytes::size() / sizeof(To));
    if (count >= kInAVector) {
      for (; done < count - kInAVector; done += kInAVector) {
        Bytes::loadu(from + done).store(to + done);
      }
      Bytes::loadu(from + count - kInAVector).store(to + count - kInAVector);
      return;
    }
  }
  for (; done < count; ++done) {
    to[done] = static_cast<To>(from[done]);
  }
}

/// `to[column * toStride + row] = from[row * fromStride + column]`.
template <typename From, typename To>
void transpose(
    const From* from, int64_t fromStride, To* to, int64_t toStride, int64_t rows, int64_t columns) {
  constexpr int64_t kSide = 8;
  if constexpr (sizeof(From) == sizeof(float) && sizeof(To) == sizeof(float)) {
    if (rows % kSide == 0 && columns % kSide == 0) {
      for (int64_t row = 0; row < rows; row += kSide) {
        for (int64_t column = 0; column < columns; column += kSide) {
          at::vec::transpose_mxn<float, kSide, kSide>(
              reinterpret_cast<const float*>(from + (row * fromStride) + column), fromStride,
              reinterpret_cast<float*>(to + (column * toStride) + row), toStride);
        }
      }
      return;
    }
  }
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t column = 0; column < columns; ++column) {
      to[(column * toStride) + row] = static_cast<To>(from[(row * fromStride) + column]);
    }
  }
}

} // namespace
} // namespace openreg::machine
