#include "simulator/cuda_rules/families/Reductions.h"

#include <ATen/WrapDimUtilsMulti.h>
#include <ATen/ceil_div.h>

#include <bit>
#include <numeric>

#include "simulator/cards/Card.h"
#include "simulator/cuda_rules/Layouts.h"

namespace openreg::rules {
namespace {

constexpr int64_t kWarp = 32;
constexpr int64_t kMostPerThread = 256;
constexpr int64_t kFewestPerThread = 16;

/// A reduction as its kernel sees it.
struct ReductionShape {
  int64_t outputs = 1;
  int64_t inputs = 1; ///< For each output.
  bool isAlongMemory = true; ///< Whether neighbouring threads share an output.
  bool isOneRun = true; ///< Whether each output's inputs are contiguous.
  int64_t outputsPerThread = 1;
};

struct Axis {
  int64_t size;
  int64_t stride;
  bool isReduced;
};

using Axes = c10::SmallVector<Axis, 6>;

/// As TensorIterator orders and joins them: the reduced ones by their strides, and then the others
/// from the last, since the result is contiguous.
Axes axesOf(const Tensor& input, const Dimensions& dims) {
  auto isReduced = at::dim_list_to_bitset(dims, input.dim());
  if (dims.empty()) {
    isReduced.set();
  }
  Axes axes;
  const auto add = [&](int64_t dim) {
    const Axis axis{input.size(dim), input.stride(dim), isReduced[dim]};
    const bool continuesLast = !axes.empty() && axes.back().isReduced == axis.isReduced &&
        axes.back().size * axes.back().stride == axis.stride;
    if (continuesLast) {
      axes.back().size *= axis.size;
    } else if (axis.size > 1) {
      axes.push_back(axis);
    }
  };
  const DimensionOrder order = like(input);
  for (auto dim = order.rbegin(); dim != order.rend(); ++dim) {
    if (isReduced[*dim]) {
      add(*dim);
    }
  }
  for (int64_t dim = input.dim() - 1; dim >= 0; --dim) {
    if (!isReduced[dim]) {
      add(dim);
    }
  }
  return axes;
}

/// One launch has offsets of 32 bits, so the axis that spans most is halved until they suffice.
void keepLargestLaunch(Axes& axes, int64_t itemSize) {
  const auto spanOf = [&](const Axis& axis) { return (axis.size - 1) * axis.stride * itemSize; };
  const auto addSpan = [&](int64_t sum, const Axis& axis) { return sum + spanOf(axis); };
  while (std::accumulate(axes.begin(), axes.end(), int64_t{0}, addSpan) >= INT32_MAX) {
    Axis& widest = *std::ranges::max_element(axes, {}, spanOf);
    widest.size -= widest.size / 2;
  }
}

ReductionShape shapeOf(const Tensor& input, const Dimensions& dims) {
  Axes axes = axesOf(input, dims);
  keepLargestLaunch(axes, input.element_size());
  ReductionShape shape;
  for (const Axis& axis : axes) {
    if (axis.isReduced) {
      shape.inputs *= axis.size;
    } else {
      shape.outputs *= axis.size;
    }
  }
  const Axis* const firstKept = std::ranges::find(axes, false, &Axis::isReduced);
  shape.isAlongMemory = firstKept == axes.end() || axes.front().stride < firstKept->stride;
  shape.isOneRun = firstKept == axes.begin() + 1 && axes.front().stride == 1;
  if (!shape.isAlongMemory && firstKept->stride == 1) { // A thread loads aligned vectors.
    shape.outputsPerThread = std::gcd<int64_t>(input.storage_offset(), 4);
    for (const Axis& axis : axes) {
      const int64_t step = &axis == firstKept ? axis.size : axis.stride;
      shape.outputsPerThread = std::gcd(shape.outputsPerThread, step);
    }
  }
  return shape;
}

int64_t floorToPowerOfTwo(int64_t value) {
  return static_cast<int64_t>(std::bit_floor<uint64_t>(std::max<int64_t>(value, 1)));
}

/// The launch is chosen as in ATen/native/cuda/Reduce.cuh.
Temporaries buffersFor(const ReductionShape& shape, size_t stateSize) {
  const int64_t outputsPerThread = shape.outputsPerThread;
  const int64_t inputsPerLoad = shape.isOneRun && shape.inputs >= 128 ? 4 : 1;
  const int64_t across =
      shape.isAlongMemory ? shape.inputs / inputsPerLoad : shape.outputs / outputsPerThread;
  const int64_t down = shape.isAlongMemory ? shape.outputs : shape.inputs;

  const int64_t mostThreads = 512 / outputsPerThread;
  const int64_t widest = std::min(floorToPowerOfTwo(across), mostThreads);
  const int64_t height = std::min(floorToPowerOfTwo(down), mostThreads / std::min(widest, kWarp));
  const int64_t width = std::min(widest, mostThreads / height);

  const int64_t perThread = at::ceil_div(shape.inputs, height * (shape.isAlongMemory ? width : 1));
  const int64_t blocks = shape.isAlongMemory ? shape.outputs : at::ceil_div(across, width);
  const Card& card = cards::cardOrDefault();
  const int64_t residentBlocks =
      card.multiProcessorCount * (card.maxThreadsPerMultiProcessor / (width * height));
  if (perThread < kMostPerThread || blocks > residentBlocks) {
    return {};
  }
  const int64_t blocksPerOutput = std::clamp(
      at::ceil_div(residentBlocks, blocks), at::ceil_div(perThread, kMostPerThread),
      at::ceil_div(perThread, kFewestPerThread));
  if (blocksPerOutput == 1) {
    return {};
  }
  const int64_t statesPerBlock = shape.isAlongMemory ? 1 : width * outputsPerThread;
  return listOf(stateSize * shape.outputs * blocksPerOutput * statesPerBlock, blocks * sizeof(int));
}

} // namespace

Dimensions allButChannels(const Tensor& images) {
  Dimensions dims(images.dim());
  std::iota(dims.begin(), dims.end(), 0);
  dims.erase(dims.begin() + 1);
  return dims;
}

Temporaries reductionBuffers(const Tensor& input, const Dimensions& dims, size_t stateSize) {
  const bool isShort = input.numel() < kMostPerThread * kFewestPerThread;
  return isShort ? Temporaries() : buffersFor(shapeOf(input, dims), stateSize);
}

Temporaries columnSums(int64_t rows, int64_t columns, size_t stateSize) {
  if (rows == 0 || columns == 0) {
    return {};
  }
  return buffersFor(
      {.outputs = columns,
       .inputs = rows,
       .isAlongMemory = false,
       .outputsPerThread = std::gcd<int64_t>(columns, 4)},
      stateSize);
}

size_t wideResults(const Tensor& input, const Tensor& result, size_t stateSize) {
  const bool isSplit =
      input.numel() > result.numel() && input.nbytes() - input.itemsize() >= INT32_MAX;
  return onlyIf(isSplit && stateSize > result.itemsize(), result.numel() * stateSize);
}

Temporaries summation(const Tensor& input, const Dimensions& dims, const Tensor& result) {
  const bool isWidened = hasDtype(input, {Half, BFloat16}) && hasDtype(result, {Float});
  return listOf(
      onlyIf(!isWidened, castCopy(input, result.scalar_type())),
      wideResults(input, result, sumSize(result)), reductionBuffers(input, dims, sumSize(result)));
}

Temporaries scan(const Tensor& input, int64_t dim, const Tensor& result) {
  if (input.dim() == 0) {
    return {};
  }
  const size_t state = result.itemsize() >= 8 ? kWideScanState : kScanState;
  const int64_t mostAtOnce = std::min(input.numel(), int64_t{1} << 30);
  return listOf(
      castCopy(input, result.scalar_type()), onlyIf(!input.is_contiguous(), result.nbytes()),
      onlyIf(input.size(dim) == input.numel(), state + mostAtOnce / 256));
}

size_t partialWeightGradient(const Tensor& input, const Tensor& weightGradient) {
  if (!weightGradient.defined() || weightGradient.numel() == 0) {
    return 0;
  }
  const int64_t columns = weightGradient.numel();
  const int64_t rows = input.numel() / columns;
  const bool isTall =
      rows > 65536 && columns / kWarp < cards::cardOrDefault().multiProcessorCount / 2;
  const int64_t blocks = std::min(at::ceil_div(rows, kWarp), 32768 / at::ceil_div(columns, kWarp));
  return onlyIf(isTall, blocks * columns * sumSize(input));
}

} // namespace openreg::rules
