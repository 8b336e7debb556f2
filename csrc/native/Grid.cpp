#include "native/Grid.h"

#include <ATen/Parallel.h>
#include <c10/util/accumulate.h>

#include <algorithm>

#include "native/minimal/Factory.h"
#include "runtime/Window.h"

namespace openreg::native {

Grid::Grid(const at::TensorIteratorBase& iter)
    : shape(std::max(iter.ndim(), 2), 1), strides(shape.size() * iter.ntensors(), 0) {
  std::ranges::copy(iter.shape(), shape.begin());
  for (int i = 0; i < iter.ntensors(); ++i) {
    const at::OperandInfo& operand = iter.operand(i);
    data.push_back(iter.device(i).is_cpu() ? nullptr : toWindow(static_cast<char*>(operand.data)));
    for (int dim = 0; dim < iter.ndim(); ++dim) {
      strides[(dim * iter.ntensors()) + i] = operand.stride_bytes[dim];
    }
  }
}

int64_t Grid::numel() const {
  return c10::multiply_integers(shape);
}

void Grid::serial(Loop loop, int64_t begin, int64_t end) const {
  c10::SmallVector<char*, 4> block(data);
  if (shape.size() == 2 && end - begin == shape[0] * shape[1]) {
    loop(block.data(), strides.data(), shape[0], shape[1]); // The usual case, without divisions.
    return;
  }
  c10::SmallVector<int64_t, 4> index(shape.size());
  int64_t carry = begin;
  while (begin < end) {
    block = data;
    for (size_t dim = 0; dim < shape.size(); ++dim) {
      index[dim] += carry;
      carry = index[dim] / shape[dim];
      index[dim] %= shape[dim];
      for (size_t i = 0; i < block.size(); ++i) {
        block[i] += index[dim] * stride(dim, i);
      }
    }
    // A block is part of one row, or else as many whole rows as there are.
    const int64_t size0 = std::min(shape[0] - index[0], end - begin);
    const int64_t size1 =
        size0 < shape[0] ? 1 : std::min(shape[1] - index[1], (end - begin) / size0);
    loop(block.data(), strides.data(), size0, size1);
    carry = size0 * size1;
    begin += carry;
  }
}

void Grid::parallel(Loop loop, int64_t grain) const {
  const int64_t count = numel();
  if (count < grain) {
    serial(loop, 0, count);
  } else {
    at::parallel_for(
        0, count, grain, [&](int64_t begin, int64_t end) { serial(loop, begin, end); });
  }
}

Operands::Operands(const at::TensorIteratorBase& iter) {
  for (int i = 0; i < iter.ntensors(); ++i) {
    const at::TensorBase& tensor = iter.tensor_base(i);
    if (!tensor.is_cpu()) {
      checkedExtent(tensor);
      auto& operands = i < iter.noutputs() ? writes : reads;
      operands.push_back(&tensor);
    }
  }
}

} // namespace openreg::native
