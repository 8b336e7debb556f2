// Floating-point addition is not associative, so to give the CPU's bits this adds in the CPU's
// order: the same split among threads, the same vector lanes and the same cascade.
#include <ATen/Dispatch.h>
#include <ATen/Parallel.h>
#include <ATen/cpu/vec/vec.h>

#include <algorithm>
#include <array>
#include <bit>
#include <utility>
#include <vector>

#include "native/Grid.h"
#include "native/Kernels.h"

namespace openreg::native {
namespace {

/// How many independent sums run side by side, to hide the latency of an addition.
constexpr int64_t kWays = 4;

/// `size` things that lie `in` bytes apart in the input, and `out` bytes apart in the output.
struct Axis {
  int64_t size;
  int64_t in;
  int64_t out;
};

// Below, `V` is a number or a vector of numbers.

template <typename V>
V loadAs(const char* data) {
  if constexpr (std::is_floating_point_v<V>) {
    return *reinterpret_cast<const V*>(data);
  } else {
    return V::loadu(data);
  }
}

/// The sums of `kWays` rows.
template <typename V>
struct Sums {
  void operator+=(const Sums& other) {
    for (int64_t row = 0; row < kWays; ++row) {
      rows[row] += other.rows[row];
    }
  }

  std::array<V, kWays> rows{V(0), V(0), V(0), V(0)};
};

/// Sums `kWays` rows that start `rowStride` bytes apart.
///
/// A running sum loses precision once it dwarfs its terms. So the terms are summed in runs, then
/// the sums of those in runs, and so on.
template <typename V>
C10_ALWAYS_INLINE std::array<V, kWays> cascade(
    const char* data, int64_t size, int64_t stride, int64_t rowStride) {
  const int log2Size = size > 1 ? static_cast<int>(std::bit_width<uint64_t>(size - 1)) : 0;
  const int log2Run = std::max(4, log2Size / 4);
  const int64_t run = int64_t{1} << log2Run;
  const auto sumTerms = [=](int64_t begin, int64_t end) {
    Sums<V> sums;
    for (int64_t i = begin; i < end; ++i) {
      for (int64_t row = 0; row < kWays; ++row) {
        sums.rows[row] += loadAs<V>(data + (i * stride) + (row * rowStride));
      }
    }
    return sums;
  };

  Sums<V> low;
  Sums<V> middle;
  Sums<V> high;
  const int64_t runs = size >> log2Run;
  for (int64_t done = 1; done <= runs; ++done) {
    low += sumTerms((done - 1) * run, done * run);
    if ((done & (run - 1)) == 0) {
      middle += std::exchange(low, {});
    }
    if ((done & ((run * run) - 1)) == 0) {
      high += std::exchange(middle, {});
    }
  }
  Sums<V> total = sumTerms(runs * run, size);
  total += low;
  total += middle;
  total += high;
  return total.rows;
}

/// Sums one row, as `kWays` interleaved ones.
template <typename V>
V sumRow(const char* data, int64_t size, int64_t stride) {
  const auto partial = cascade<V>(data, size / kWays, stride * kWays, stride);
  V total = partial[0];
  for (int64_t i = size - (size % kWays); i < size; ++i) {
    total += loadAs<V>(data + (i * stride));
  }
  for (int64_t way = 1; way < kWays; ++way) {
    total += partial[way];
  }
  return total;
}

/// Sums a contiguous row, with vectors that lie along it.
template <typename T>
T sumContiguousRow(const char* data, int64_t size) {
  using Vec = at::vec::Vectorized<T>;
  std::array<T, Vec::size()> lanes{};
  sumRow<Vec>(data, size / Vec::size(), sizeof(lanes)).store(lanes.data());
  T total = 0;
  for (int64_t i = size - (size % Vec::size()); i < size; ++i) {
    total += loadAs<T>(data + (i * sizeof(T)));
  }
  for (const T lane : lanes) {
    total += lane;
  }
  return total;
}

/// Adds `value` to the output at `out`, and its further lanes to the outputs that follow.
template <typename T, typename V>
void addTo(char* out, int64_t stride, V value) {
  for (const T lane : std::bit_cast<std::array<T, sizeof(V) / sizeof(T)>>(value)) {
    *reinterpret_cast<T*>(out) += lane;
    out += stride;
  }
}

/// Sums many rows at once, one in each lane of `V`.
template <typename T, typename V>
void sumAcrossRows(char* out, const char* in, Axis terms, Axis rows) {
  constexpr int64_t kLanes = sizeof(V) / sizeof(T);
  int64_t row = 0;
  while (row + (kWays * kLanes) <= rows.size) {
    for (const V& sum : cascade<V>(in + (row * rows.in), terms.size, terms.in, kLanes * rows.in)) {
      addTo<T>(out + (row * rows.out), rows.out, sum);
      row += kLanes;
    }
  }
  for (; row + kLanes <= rows.size; row += kLanes) {
    addTo<T>(
        out + (row * rows.out), rows.out, sumRow<V>(in + (row * rows.in), terms.size, terms.in));
  }
  for (; row < rows.size; ++row) {
    addTo<T>(out + (row * rows.out), 0, sumRow<T>(in + (row * rows.in), terms.size, terms.in));
  }
}

/// A `Grid::Loop` that adds a block of the input to the output.
template <typename T>
void sumBlock(char** data, const int64_t* strides, int64_t size0, int64_t size1) {
  using Vec = at::vec::Vectorized<T>;
  constexpr int64_t kContiguous = sizeof(T);
  char* const out = data[0];
  const char* const in = data[1];
  Axis terms{size0, strides[1], strides[0]};
  Axis rows{size1, strides[3], strides[2]};
  if (terms.out != 0 && rows.out == 0) {
    std::swap(terms, rows);
  }
  const auto eachRow = [&](auto sum) {
    for (int64_t row = 0; row < rows.size; ++row) {
      addTo<T>(out + (row * rows.out), 0, sum(in + (row * rows.in)));
    }
  };

  if (terms.out != 0) { // Neither axis of this block is reduced.
    for (int64_t row = 0; row < rows.size; ++row) {
      for (int64_t i = 0; i < terms.size; ++i) {
        const T term = loadAs<T>(in + (row * rows.in) + (i * terms.in));
        addTo<T>(out + (row * rows.out) + (i * terms.out), 0, term);
      }
    }
  } else if (terms.in == kContiguous && terms.size >= Vec::size()) {
    eachRow([&](const char* row) { return sumContiguousRow<T>(row, terms.size); });
  } else if (rows.in == kContiguous && rows.size >= Vec::size()) {
    sumAcrossRows<T, Vec>(out, in, terms, rows);
  } else if (terms.in < rows.in) {
    eachRow([&](const char* row) { return sumRow<T>(row, terms.size, terms.in); });
  } else {
    sumAcrossRows<T, T>(out, in, terms, rows);
  }
}

bool isReduced(const Grid& grid, size_t dim) {
  return grid.stride(dim, 0) == 0 && grid.shape[dim] > 1;
}

/// The output's elements, each once.
Grid outputOf(Grid grid) {
  for (size_t dim = 0; dim < grid.shape.size(); ++dim) {
    if (isReduced(grid, dim)) {
      grid.narrow(dim, 0, 1);
    }
  }
  return grid;
}

template <typename T>
void zeroBlock(char** data, const int64_t* strides, int64_t size0, int64_t size1) {
  for (int64_t j = 0; j < size1; ++j) {
    for (int64_t i = 0; i < size0; ++i) {
      *reinterpret_cast<T*>(data[0] + (i * strides[0]) + (j * strides[2])) = 0;
    }
  }
}

/// For a single output: each thread sums a share of the input, and then the shares are summed.
template <typename T>
void sumSplittingInput(const Grid& grid) {
  std::vector<T> shares(at::get_num_threads());
  at::parallel_for(0, grid.numel(), at::internal::GRAIN_SIZE, [&](int64_t begin, int64_t end) {
    Grid share = grid;
    share.data[0] = reinterpret_cast<char*>(&shares[at::get_thread_num()]);
    share.serial(sumBlock<T>, begin, end);
  });
  std::array data{grid.data[0], reinterpret_cast<char*>(shares.data())};
  const std::array<int64_t, 4> strides{0, sizeof(T), 0, 0};
  sumBlock<T>(data.data(), strides.data(), std::ssize(shares), 1);
}

/// The outermost dimension that is long enough for every thread, or else the longest. An iterator
/// puts the reduced dimensions first, and none of those may be split.
size_t dimToSplit(const Grid& grid) {
  size_t best = grid.shape.size() - 1;
  for (size_t dim = grid.shape.size(); dim-- > 0 && !isReduced(grid, dim);) {
    if (grid.shape[dim] >= at::get_num_threads()) {
      return dim;
    }
    if (grid.shape[dim] > grid.shape[best]) {
      best = dim;
    }
  }
  return best;
}

/// For several outputs: each thread has outputs of its own.
template <typename T>
void sumSplittingOutput(const Grid& grid) {
  const size_t dim = dimToSplit(grid);
  const int64_t size = grid.shape[dim];
  // Contiguous input is cut at multiples of 128 bytes, so that threads share no cache line.
  const int64_t unit = grid.stride(dim, 1) == sizeof(T) ? 128 / sizeof(T) : 1;
  const auto cut = [&](int64_t index) { return index == size ? size : index - (index % unit); };
  at::parallel_for(0, size, 1, [&](int64_t begin, int64_t end) {
    if (cut(begin) < cut(end)) {
      Grid part = grid;
      part.narrow(dim, cut(begin), cut(end));
      part.serial(sumBlock<T>, 0, part.numel());
    }
  });
}

template <typename T>
void sumGrid(const Grid& grid) {
  const Grid output = outputOf(grid);
  output.parallel(zeroBlock<T>);
  if (grid.numel() < at::internal::GRAIN_SIZE || at::get_num_threads() == 1) {
    grid.serial(sumBlock<T>, 0, grid.numel());
  } else if (output.numel() == 1) {
    sumSplittingInput<T>(grid);
  } else {
    sumSplittingOutput<T>(grid);
  }
}

} // namespace

template <>
void sumKernel<kIsa>(const at::TensorIteratorBase& iter) {
  AT_DISPATCH_FLOATING_TYPES(
      iter.dtype(), "sum_openreg", [&] { launchOver("aten::sum", iter, sumGrid<scalar_t>); });
}

} // namespace openreg::native
