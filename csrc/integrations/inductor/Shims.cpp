// The C functions behind Inductor's C++ wrapper. See openreg_inductor.h.
#include <ATen/ops/_int_mm.h>
#include <ATen/ops/_scaled_mm.h>
#include <ATen/ops/_weight_int8pack_mm.h>
#include <ATen/ops/addmm.h>
#include <ATen/ops/baddbmm.h>
#include <ATen/ops/bmm.h>
#include <ATen/ops/convolution.h>
#include <ATen/ops/mm.h>
#include <ATen/ops/randint.h>
#include <ATen/ops/scatter.h>
#include <ATen/ops/scatter_reduce.h>
#include <torch/csrc/inductor/aoti_torch/utils.h>

#include "integrations/inductor/CompiledKernel.h"

using torch::aot_inductor::new_tensor_handle;
using torch::aot_inductor::pointer_to_optional;

namespace {

/// No exception may cross the C interface. The wrapper throws a new one with its message.
AOTITorchError guarded(c10::function_ref<void()> call) {
  AOTI_TORCH_CONVERT_EXCEPTION_TO_ERROR_CODE(call(););
}

at::Tensor& tensorOf(void* handle) {
  return *static_cast<at::Tensor*>(handle);
}

c10::IntArrayRef listOf(const int64_t* items, int64_t size) {
  return {items, static_cast<size_t>(size)};
}

} // namespace

AOTITorchError openregLaunchCompiled(
    const char* name,
    void (*entry)(const openregWord*),
    const char* kinds,
    const openregWord* arguments,
    const int64_t* footprint,
    size_t footprintSize) {
  return guarded([&] {
    c10::SmallVector<openreg::inductor::Argument, 16> values;
    std::vector<size_t> written;
    for (size_t i = 0; kinds[i] != 0; ++i) {
      if (kinds[i] == 'i') {
        values.emplace_back(arguments[i].integer);
      } else if (kinds[i] == 'f') {
        values.emplace_back(arguments[i].real);
      } else {
        values.emplace_back(tensorOf(arguments[i].pointer));
      }
      if (kinds[i] == 'w') {
        written.push_back(i);
      }
    }
    openreg::inductor::CompiledKernel(name, entry, std::move(written))
        .launch(values, {footprint, footprintSize});
  });
}

AOTITorchError aoti_torch_openreg_mm_out(
    AtenTensorHandle out, AtenTensorHandle a, AtenTensorHandle b) {
  return guarded([&] { at::mm_out(tensorOf(out), tensorOf(a), tensorOf(b)); });
}

AOTITorchError aoti_torch_openreg_bmm_out(
    AtenTensorHandle out, AtenTensorHandle a, AtenTensorHandle b) {
  return guarded([&] { at::bmm_out(tensorOf(out), tensorOf(a), tensorOf(b)); });
}

AOTITorchError aoti_torch_openreg__int_mm_out(
    AtenTensorHandle out, AtenTensorHandle a, AtenTensorHandle b) {
  return guarded([&] { at::_int_mm_out(tensorOf(out), tensorOf(a), tensorOf(b)); });
}

AOTITorchError aoti_torch_openreg_addmm_out(
    AtenTensorHandle out,
    AtenTensorHandle addend,
    AtenTensorHandle a,
    AtenTensorHandle b,
    double beta,
    double alpha) {
  return guarded([&] {
    at::addmm_out(tensorOf(out), tensorOf(addend), tensorOf(a), tensorOf(b), beta, alpha);
  });
}

AOTITorchError aoti_torch_openreg_baddbmm_out(
    AtenTensorHandle out,
    AtenTensorHandle addend,
    AtenTensorHandle a,
    AtenTensorHandle b,
    double beta,
    double alpha) {
  return guarded([&] {
    at::baddbmm_out(tensorOf(out), tensorOf(addend), tensorOf(a), tensorOf(b), beta, alpha);
  });
}

AOTITorchError aoti_torch_openreg__scaled_mm_out(
    AtenTensorHandle out,
    AtenTensorHandle a,
    AtenTensorHandle b,
    AtenTensorHandle scaleA,
    AtenTensorHandle scaleB,
    AtenTensorHandle* bias,
    AtenTensorHandle* scaleOut,
    int32_t* dtype,
    int32_t isFast) {
  return guarded([&] {
    at::_scaled_mm_out(
        tensorOf(out), tensorOf(a), tensorOf(b), tensorOf(scaleA), tensorOf(scaleB),
        pointer_to_optional<at::Tensor>(bias), pointer_to_optional<at::Tensor>(scaleOut),
        pointer_to_optional<c10::ScalarType>(dtype), isFast != 0);
  });
}

AOTITorchError aoti_torch_openreg__weight_int8pack_mm(
    AtenTensorHandle input,
    AtenTensorHandle weight,
    AtenTensorHandle scales,
    AtenTensorHandle* result) {
  return guarded([&] {
    *result = new_tensor_handle(
        at::_weight_int8pack_mm(tensorOf(input), tensorOf(weight), tensorOf(scales)));
  });
}

AOTITorchError aoti_torch_openreg_convolution(
    AtenTensorHandle input,
    AtenTensorHandle weight,
    AtenTensorHandle* bias,
    const int64_t* stride,
    int64_t strideSize,
    const int64_t* padding,
    int64_t paddingSize,
    const int64_t* dilation,
    int64_t dilationSize,
    int32_t isTransposed,
    const int64_t* outputPadding,
    int64_t outputPaddingSize,
    int64_t groups,
    AtenTensorHandle* result) {
  return guarded([&] {
    *result = new_tensor_handle(
        at::convolution(
            tensorOf(input), tensorOf(weight), pointer_to_optional<at::Tensor>(bias),
            listOf(stride, strideSize), listOf(padding, paddingSize),
            listOf(dilation, dilationSize), isTransposed != 0,
            listOf(outputPadding, outputPaddingSize), groups));
  });
}

AOTITorchError aoti_torch_openreg_randint_low_out(
    AtenTensorHandle out, int64_t low, int64_t high, const int64_t* shape, int64_t rank) {
  return guarded([&] { at::randint_out(tensorOf(out), low, high, listOf(shape, rank)); });
}

AOTITorchError aoti_torch_openreg_bernoulli__float(
    AtenTensorHandle self, double p, AtenGeneratorHandle* generator) {
  return guarded(
      [&] { tensorOf(self).bernoulli_(p, pointer_to_optional<at::Generator>(generator)); });
}

AOTITorchError aoti_torch_openreg_bernoulli__Tensor(
    AtenTensorHandle self, AtenTensorHandle p, AtenGeneratorHandle* generator) {
  return guarded([&] {
    tensorOf(self).bernoulli_(tensorOf(p), pointer_to_optional<at::Generator>(generator));
  });
}

AOTITorchError aoti_torch_openreg_scatter_src_out(
    AtenTensorHandle out,
    AtenTensorHandle self,
    int64_t dim,
    AtenTensorHandle index,
    AtenTensorHandle source) {
  return guarded([&] {
    at::scatter_out(tensorOf(out), tensorOf(self), dim, tensorOf(index), tensorOf(source));
  });
}

AOTITorchError aoti_torch_openreg_scatter_value_out(
    AtenTensorHandle out,
    AtenTensorHandle self,
    int64_t dim,
    AtenTensorHandle index,
    double value) {
  return guarded(
      [&] { at::scatter_out(tensorOf(out), tensorOf(self), dim, tensorOf(index), value); });
}

AOTITorchError aoti_torch_openreg_scatter_reduce_two_out(
    AtenTensorHandle out,
    AtenTensorHandle self,
    int64_t dim,
    AtenTensorHandle index,
    AtenTensorHandle source,
    const char* reduction,
    int32_t includesSelf) {
  return guarded([&] {
    at::scatter_reduce_out(
        tensorOf(out), tensorOf(self), dim, tensorOf(index), tensorOf(source), reduction,
        includesSelf != 0);
  });
}

AOTITorchError aoti_torch_openreg_set__source_Tensor(
    AtenTensorHandle self, AtenTensorHandle source) {
  return guarded([&] { tensorOf(self).set_(tensorOf(source)); });
}
