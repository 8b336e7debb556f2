// Layer norm: a kernel that takes only some shapes, and leaves other calls to the fallback.
// native_ops.yaml can choose by dtype alone, so this is by hand what the generator would write.
#include "native/LayerNorm.h"

#include <ATen/ops/native_layer_norm_ops.h>
#include <torch/library.h>

#include "aten/fallback/Fallback.h"
#include "aten/rules/DeviceCheck.h"
#include "runtime/Device.h"

namespace openreg {
namespace {

std::tuple<at::Tensor, at::Tensor, at::Tensor> layerNormOrFallback(
    const at::Tensor& input,
    c10::SymIntArrayRef rowShape,
    const std::optional<at::Tensor>& weight,
    const std::optional<at::Tensor>& bias,
    double epsilon) {
  if (!weight || !bias ||
      !native::fitsLayerNorm(input, C10_AS_INTARRAYREF_SLOW(rowShape), *weight, *bias)) {
    return callFallback<at::_ops::native_layer_norm>(input, rowShape, weight, bias, epsilon);
  }
  DeviceCheck devices("aten::native_layer_norm");
  devices.add(input, "input", DeviceRule::Same);
  devices.add(weight, "weight", DeviceRule::Same);
  devices.add(bias, "bias", DeviceRule::Same);
  const DeviceGuard guard(devices.device());
  return native::layerNorm(input, *weight, *bias, epsilon);
}

} // namespace

TORCH_LIBRARY_IMPL(aten, PrivateUse1, m) {
  m.impl("native_layer_norm", TORCH_FN(layerNormOrFallback));
}

} // namespace openreg
