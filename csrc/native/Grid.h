/// A TensorIterator as plain values, which a kernel may capture.
#pragma once

#include <ATen/TensorIterator.h>

#include <string_view>

#include "runtime/Launch.h"

namespace openreg::native {

/// The elements that a kernel visits, and where each operand keeps them. Outputs come first, and
/// dimension 0 moves fastest.
///
/// It is cut into blocks exactly as the CPU cuts a TensorIterator. Vector and scalar code may round
/// differently, so the results depend on where the cuts are.
struct Grid {
  /// Handles `size0` x `size1` elements. `strides` has one entry per operand for dimension 0, then
  /// as many for dimension 1.
  using Loop = at::TensorIteratorBase::loop2d_t;

  /// Operands on the CPU get a null pointer: a kernel may run after they are gone.
  explicit Grid(const at::TensorIteratorBase& iter);

  int64_t numel() const;

  int64_t stride(size_t dim, size_t operand) const {
    return strides[(dim * data.size()) + operand];
  }

  /// Visits the elements from `begin` to `end`, in order, on this thread.
  void serial(Loop loop, int64_t begin, int64_t end) const;

  /// Visits every element, giving a thread no fewer than about `grain`.
  void parallel(Loop loop, int64_t grain = at::internal::GRAIN_SIZE) const;

  c10::SmallVector<int64_t, 4> shape; ///< Has at least two dimensions.
  c10::SmallVector<int64_t, 12> strides; ///< In bytes.
  c10::SmallVector<char*, 4> data; ///< Window pointers.
};

/// The device tensors among a non-empty iterator's operands. Throws if one has lost its memory.
struct Operands {
  explicit Operands(const at::TensorIteratorBase& iter);

  c10::SmallVector<const at::TensorBase*, 4> reads;
  c10::SmallVector<const at::TensorBase*, 4> writes;
};

/// Runs `body(grid)` on the current stream, unless `iter` is empty. The rules of `launch` apply.
template <typename Body>
void launchOver(std::string_view op, const at::TensorIteratorBase& iter, Body body) {
  if (iter.numel() == 0) {
    return;
  }
  const Operands operands(iter);
  launch(
      {op, operands.reads, operands.writes}, currentStream(),
      [grid = Grid(iter), body = std::move(body)]() mutable { body(grid); });
}

} // namespace openreg::native
