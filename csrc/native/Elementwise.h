/// Launching an elementwise kernel, whatever its operands' strides, dtypes and devices.
#pragma once

#include <ATen/TensorIterator.h>

#include <functional>
#include <string_view>

namespace openreg::native {

/// A `Grid::Loop` that owns what it captures. Several threads call it at once.
using ElementwiseLoop = std::function<void(char**, const int64_t*, int64_t, int64_t)>;

/// Runs `loop` over `iter`, which has one output, on the current stream.
///
/// `loop` sees each operand in the dtype that `dtypes` gives it. TensorIterator converts operands
/// only on the CPU, so that happens here. A CPU scalar is read before this returns.
void launchElementwise(
    std::string_view op,
    const at::TensorIteratorBase& iter,
    c10::ArrayRef<c10::ScalarType> dtypes,
    ElementwiseLoop loop);

} // namespace openreg::native
