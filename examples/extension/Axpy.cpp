// `torch.ops.fused.axpy(a, x, y)`, which is `a * x + y`, on the device. To load it:
//
//   import openreg, torch
//   torch.ops.load_library("fused.so")
#include <ATen/core/Tensor.h>
#include <openreg_launch.h>
#include <torch/library.h>

#include <array>

namespace {

struct Arguments {
  int64_t count;
  float a;
};

const char* axpyKernel(void* const* data, const void* arguments) {
  const auto [count, a] = *static_cast<const Arguments*>(arguments);
  const auto* x = static_cast<const float*>(data[0]);
  const auto* y = static_cast<const float*>(data[1]);
  auto* out = static_cast<float*>(data[2]);
  for (int64_t i = 0; i < count; ++i) {
    out[i] = (a * x[i]) + y[i];
  }
  return nullptr;
}

AtenTensorHandle handleOf(at::Tensor& tensor) {
  return reinterpret_cast<AtenTensorHandle>(&tensor);
}

at::Tensor axpy(double a, const at::Tensor& x, const at::Tensor& y) {
  TORCH_CHECK(x.sizes() == y.sizes(), "axpy: the shapes differ: ", x.sizes(), " and ", y.sizes());
  TORCH_CHECK(x.dtype() == at::kFloat && y.dtype() == at::kFloat, "axpy takes float32 tensors");
  at::Tensor denseX = x.contiguous();
  at::Tensor denseY = y.contiguous();
  at::Tensor out = x.new_empty(x.sizes());
  const std::array reads{handleOf(denseX), handleOf(denseY)};
  const std::array writes{handleOf(out)};
  const Arguments arguments{x.numel(), static_cast<float>(a)};
  openreg::launchOrThrow(
      {"fused::axpy", reads.data(), reads.size(), writes.data(), writes.size(), &arguments,
       sizeof(arguments)},
      axpyKernel);
  return out;
}

} // namespace

TORCH_LIBRARY(fused, m) {
  m.def("axpy(float a, Tensor x, Tensor y) -> Tensor");
  m.impl("axpy", c10::DispatchKey::PrivateUse1, TORCH_FN(axpy));
}
