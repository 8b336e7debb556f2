// Per-tensor quantization through a DispatchStub: core's operator checks the arguments and
// allocates the result, and the backend supplies only the loop.
#include <ATen/native/quantized/AffineQuantizer.h>
#include <ATen/ops/quantize_per_tensor_native.h>
#include <ATen/ops/quantize_per_tensor_ops.h>
#include <torch/library.h>

#include "aten/fallback/Fallback.h"
#include "native/minimal/WindowTensor.h"
#include "runtime/Device.h"
#include "runtime/Launch.h"

namespace openreg {
namespace {

/// Borrows the CPU's loop, whose rounding of ties depends on the instruction set.
void quantizeKernel(const at::Tensor& input, at::Tensor& output, double scale, int64_t zeroPoint) {
  if (input.numel() == 0) {
    return;
  }
  launch(
      {"quantize_tensor_per_tensor_affine_stub", {&input}, {&output}}, currentStream(),
      [from = native::overWindow(input), to = native::writableOverWindow(output), scale,
       zeroPoint]() mutable {
        const native::BareDispatch bare;
        at::native::quantize_tensor_per_tensor_affine(from, to, scale, zeroPoint);
      });
}

at::Tensor quantize(
    const at::Tensor& self, double scale, int64_t zeroPoint, c10::ScalarType dtype) {
  if (dtype == c10::kQUInt4x2 || dtype == c10::kQUInt2x4) { // These go to another stub.
    return callFallback<at::_ops::quantize_per_tensor>(self, scale, zeroPoint, dtype);
  }
  checkDtypeSupported(dtype);
  const DeviceGuard guard(self.device().index());
  return at::native::quantize_per_tensor(self, scale, zeroPoint, dtype);
}

} // namespace

TORCH_LIBRARY_IMPL(aten, PrivateUse1, m) {
  m.impl("quantize_per_tensor", TORCH_FN(quantize));
}

} // namespace openreg

namespace at::native {

REGISTER_PRIVATEUSE1_DISPATCH(quantize_tensor_per_tensor_affine_stub, &openreg::quantizeKernel)

} // namespace at::native
