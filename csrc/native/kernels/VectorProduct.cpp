// A few vectors times a matrix of 16-bit floats, which is widened in registers as it is read.
// See Note [Half precision].
#include <ATen/Parallel.h>

#include "native/Kernels.h"
#include "native/kernels/Map.h"

namespace openreg::native {
namespace {

using Floats = Vectorized<float>;

constexpr int64_t kLanes = Floats::size();
constexpr int64_t kLines = 4; // Of the matrix, read side by side.
constexpr int64_t kCacheLine = 64;
constexpr int64_t kChunk = 4096; // Floats of a vector, or of sums, that are held at a time.

template <typename T>
Floats loadWide(const T* from) {
  Floats wide;
  at::vec::load_to_float(from, wide);
  return wide;
}

/// Adds to each of `count` sums the dot product of `vector` and a line.
template <int64_t count, typename T>
void addDots(float* sums, const float* vector, const T* lines, int64_t stride, int64_t length) {
  std::array<Floats, 2 * count> partial; // Two for each line hide the latency of a sum.
  partial.fill(Floats(0));
  int64_t i = 0;
  for (; i + (2 * kLanes) <= length; i += 2 * kLanes) {
    // The hardware does not follow several short lines. Without gaps, this reads on in order.
    for (int64_t ahead = 0; ahead < 2 * kLanes * count; ahead += kCacheLine / sizeof(T)) {
      __builtin_prefetch(lines + (2 * count * stride) + (i * count) + ahead);
    }
    for (int64_t part = 0; part < 2 * count; ++part) {
      const int64_t at = i + (part % 2 * kLanes);
      partial[part] = at::vec::fmadd(
          loadWide(lines + (part / 2 * stride) + at), Floats::loadu(vector + at), partial[part]);
    }
  }
  for (int64_t line = 0; line < count; ++line) {
    float sum = at::vec::vec_reduce_all<float>(
        std::plus<Floats>(), partial[2 * line] + partial[(2 * line) + 1]);
    for (int64_t rest = i; rest < length; ++rest) {
      sum += static_cast<float>(lines[(line * stride) + rest]) * vector[rest];
    }
    sums[line] += sum;
  }
}

/// Adds to `sums` each of `count` lines, times its factor.
template <int64_t count, typename T>
void addLines(float* sums, const float* factors, const T* lines, int64_t stride, int64_t length) {
  std::array<Floats, count> wide;
  std::copy_n(factors, count, wide.begin());
  int64_t i = 0;
  for (; i + kLanes <= length; i += kLanes) {
    Floats sum = Floats::loadu(sums + i);
    for (int64_t line = 0; line < count; ++line) {
      sum = at::vec::fmadd(loadWide(lines + (line * stride) + i), wide[line], sum);
    }
    sum.store(sums + i);
  }
  for (; i < length; ++i) {
    for (int64_t line = 0; line < count; ++line) {
      sums[i] += static_cast<float>(lines[(line * stride) + i]) * factors[line];
    }
  }
}

template <typename T>
struct VectorProduct {
  at::TensorAccessor<T, 2> out;
  at::TensorAccessor<const T, 2> bias;
  at::TensorAccessor<const T, 2> vectors;
  at::TensorAccessor<const T, 2> matrix;
  float beta;
  float alpha;

  /// For `width` columns from `first`, and `depth` rows from `top`, whose factors are in `vector`.
  void add(
      float* sums, const float* vector, int64_t top, int64_t depth, int64_t first, int64_t width)
      const {
    const T* const corner = &matrix[top][first];
    int64_t i = 0;
    if (matrix.stride(0) == 1) {
      const int64_t stride = matrix.stride(1);
      for (; i + kLines <= width; i += kLines) {
        addDots<kLines>(sums + i, vector, corner + (i * stride), stride, depth);
      }
      for (; i < width; ++i) {
        addDots<1>(sums + i, vector, corner + (i * stride), stride, depth);
      }
      return;
    }
    const int64_t stride = matrix.stride(0);
    for (; i + kLines <= depth; i += kLines) {
      addLines<kLines>(sums, vector + i, corner + (i * stride), stride, width);
    }
    for (; i < depth; ++i) {
      addLines<1>(sums, vector + i, corner + (i * stride), stride, width);
    }
  }

  /// At most `kChunk` columns of one row of the result.
  void compute(int64_t row, int64_t first, int64_t width) const {
    // NOLINTBEGIN(*-member-init): only what is used gets filled.
    std::array<float, kChunk> sums;
    std::array<float, kChunk> vector;
    // NOLINTEND(*-member-init)
    std::fill_n(sums.begin(), width, 0.0F);
    for (int64_t top = 0; top < matrix.size(0); top += kChunk) {
      const int64_t depth = std::min(kChunk, matrix.size(0) - top);
      if (vectors.stride(1) == 1) {
        at::vec::convert(&vectors[row][top], vector.data(), depth);
      } else {
        std::generate_n(
            vector.begin(), depth, [&, i = top]() mutable { return vectors[row][i++]; });
      }
      add(sums.data(), vector.data(), top, depth, first, width);
    }
    for (int64_t i = 0; i < width; ++i) {
      const float addend = beta == 0 ? 0 : beta * static_cast<float>(bias[row][first + i]);
      out.data()[(row * out.stride(0)) + ((first + i) * out.stride(1))] =
          (alpha * sums[i]) + addend;
    }
  }

  void run() const {
    constexpr int64_t kCached = 1 << 17; // Elements that a second vector still finds in the cache.
    const int64_t depth = matrix.size(0);
    const int64_t step =
        out.size(0) == 1 ? kChunk : std::clamp<int64_t>(kCached / depth / 64 * 64, 64, kChunk);
    const int64_t grain = std::max<int64_t>(kLanes, at::internal::GRAIN_SIZE / depth);
    at::parallel_for(0, out.size(1), grain, [&](int64_t begin, int64_t end) {
      for (int64_t first = begin; first < end; first += step) {
        for (int64_t row = 0; row < out.size(0); ++row) {
          compute(row, first, std::min(step, end - first));
        }
      }
    });
  }
};

} // namespace

template <>
void vectorProductKernel<kIsa>(
    const at::TensorBase& out,
    const at::TensorBase& bias,
    const at::TensorBase& vectors,
    const at::TensorBase& matrix,
    float beta,
    float alpha) {
  AT_DISPATCH_REDUCED_FLOATING_TYPES(out.scalar_type(), "mm_openreg", [&] {
    VectorProduct<scalar_t>{
        out.accessor<scalar_t, 2>(),
        bias.accessor<const scalar_t, 2>(),
        vectors.accessor<const scalar_t, 2>(),
        matrix.accessor<const scalar_t, 2>(),
        beta,
        alpha}
        .run();
  });
}

} // namespace openreg::native
