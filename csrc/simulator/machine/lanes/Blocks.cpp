// The operations in which a lane of the result depends on other lanes of the operands.
#include <algorithm>

#include "simulator/machine/Lanes.h"
#include "simulator/machine/lanes/Copying.h"

namespace openreg::machine {
namespace {

template <typename T>
void writeRampOf(T* to, T first, Axis rows, Axis columns) {
  const auto step = static_cast<T>(columns.stride);
  for (int64_t row = 0; row < rows.size; ++row) {
    T value = first + static_cast<T>(row * rows.stride);
    for (int64_t column = 0; column < columns.size; ++column) {
      *to++ = value;
      value += step;
    }
  }
}

template <typename T>
void copyRow(T* to, const T* from, Axis axis) {
  if (axis.stride == 0) {
    std::fill_n(to, axis.size, T(*from));
  } else if (axis.stride == 1) {
    copyRun(from, axis.size, to);
  } else {
    for (int64_t i = 0; i < axis.size; ++i) {
      to[i] = from[i * axis.stride];
    }
  }
}

/// Returns the end of what it wrote.
template <typename T>
T* copyStrided(T* to, const T* from, std::span<const Axis> axes) {
  const auto [size, stride] = axes[0];
  if (axes.size() == 1) {
    copyRow(to, from, axes[0]);
    return to + size;
  }
  if (axes.size() == 2 && stride == 1 && axes[1].stride > 1) {
    transpose(from, axes[1].stride, to, axes[1].size, axes[1].size, size);
    return to + (size * axes[1].size);
  }
  for (int64_t i = 0; i < size; ++i) {
    to = copyStrided(to, from + (i * stride), axes.subspan(1));
  }
  return to;
}

constexpr int64_t kVectorWidth = at::vec::Vectorized<float>::size();

/// `a @ b + c` for `kRows` rows by two vectors, which stay in the processor's registers.
template <int kRows>
void multiplyTile(
    float* out, const float* a, const float* b, const float* c, int64_t depth, int64_t columns) {
  using Vector = at::vec::Vectorized<float>;
  std::array<Vector, size_t{2} * kRows> sums;
  for (int i = 0; i < 2 * kRows; ++i) {
    sums[i] = Vector::loadu(c + (i / 2 * columns) + (i % 2 * kVectorWidth));
  }
  for (int64_t step = 0; step < depth; ++step) {
    for (int i = 0; i < 2 * kRows; ++i) {
      const Vector right = Vector::loadu(b + (step * columns) + (i % 2 * kVectorWidth));
      sums[i] = at::vec::fmadd(Vector(a[(i / 2 * depth) + step]), right, sums[i]);
    }
  }
  for (int i = 0; i < 2 * kRows; ++i) {
    sums[i].store(out + (i / 2 * columns) + (i % 2 * kVectorWidth));
  }
}

template <typename T>
void multiplyMatrices(T* out, const T* a, const T* b, const T* c, Product shape) {
  constexpr int64_t kRows = 4;
  const auto [rows, depth, columns] = shape;
  if constexpr (std::is_same_v<T, float>) {
    if (rows % kRows == 0 && columns % (2 * kVectorWidth) == 0) {
      for (int64_t column = 0; column < columns; column += 2 * kVectorWidth) {
        for (int64_t row = 0; row < rows; row += kRows) {
          const int64_t at = (row * columns) + column;
          multiplyTile<kRows>(out + at, a + (row * depth), b + column, c + at, depth, columns);
        }
      }
      return;
    }
  }
  std::copy_n(c, rows * columns, out);
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t step = 0; step < depth; ++step) {
      const T left = a[(row * depth) + step];
      for (int64_t column = 0; column < columns; ++column) {
        out[(row * columns) + column] += left * b[(step * columns) + column];
      }
    }
  }
}

template <typename T>
void multiplyBatch(
    char* result, const std::array<const char*, 3>& operands, int32_t lanes, Product shape) {
  const auto [rows, depth, columns] = shape;
  for (int64_t i = 0; i < lanes / (rows * columns); ++i) {
    multiplyMatrices(
        reinterpret_cast<T*>(result) + (i * rows * columns),
        reinterpret_cast<const T*>(operands[0]) + (i * rows * depth),
        reinterpret_cast<const T*>(operands[1]) + (i * depth * columns),
        reinterpret_cast<const T*>(operands[2]) + (i * rows * columns), shape);
  }
}

} // namespace

template <>
void writeRamp<native::kIsa>(char* to, int64_t width, Word first, Axis rows, Axis columns) {
  if (width == sizeof(uint32_t)) {
    writeRampOf<uint32_t>(reinterpret_cast<uint32_t*>(to), first, rows, columns);
  } else {
    writeRampOf<uint64_t>(reinterpret_cast<uint64_t*>(to), first, rows, columns);
  }
}

template <>
void copyLanes<native::kIsa>(
    char* to, const char* from, int64_t width, std::span<const Axis> axes) {
  if (width == sizeof(uint32_t)) {
    copyStrided(reinterpret_cast<uint32_t*>(to), reinterpret_cast<const uint32_t*>(from), axes);
  } else {
    copyStrided(reinterpret_cast<uint64_t*>(to), reinterpret_cast<const uint64_t*>(from), axes);
  }
}

template <>
void multiplyBlocks<native::kIsa>(
    char* result,
    const std::array<const char*, 3>& operands,
    Type type,
    int32_t lanes,
    Product shape) {
  if (type == Type::F32) {
    multiplyBatch<float>(result, operands, lanes, shape);
  } else if (type == Type::F64) {
    multiplyBatch<double>(result, operands, lanes, shape);
  } else {
    multiplyBatch<uint32_t>(result, operands, lanes, shape);
  }
}

template <>
bool hasLaneThatIs<native::kIsa>(bool truth, const int32_t* mask, int32_t lanes) {
  int32_t found = 0;
  for (int32_t i = 0; i < lanes; ++i) {
    found |= (mask[i] != 0) == truth ? 1 : 0;
  }
  return found != 0;
}

} // namespace openreg::machine
