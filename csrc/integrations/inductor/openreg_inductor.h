/// What Inductor's C++ wrapper calls, in C, and what a C++ program needs to load a package that
/// AOTInductor made. Link with `libopenreg_backend.so`.
#pragma once

#include <torch/csrc/inductor/aoti_torch/c/shim.h>

#ifdef __cplusplus
extern "C" {
#endif

/// Makes openreg torch's PrivateUse1 backend, as `import openreg` does in Python. Call it before
/// the first use of the device. A second call does nothing.
void openregRegister(void);

/// One argument of a compiled kernel.
typedef union openregWord {
  void* pointer;
  int64_t integer;
  double real;
} openregWord;

/// Queues `entry`. `kinds` has a letter for each argument: `r` or `w` for the handle of a tensor
/// that it reads or may write, `i` for an integer and `f` for a real. In a tensor's place, `entry`
/// gets the address of its first element. See Note [Compiled kernels] for `footprint`.
AOTITorchError openregLaunchCompiled(
    const char* name,
    void (*entry)(const openregWord*),
    const char* kinds,
    const openregWord* arguments,
    const int64_t* footprint,
    size_t footprintSize);

// The operators that the wrapper calls by name, in the form of torch's `c_shim_cpu.h`. It reaches
// all others through the dispatcher.
// NOLINTBEGIN(bugprone-reserved-identifier): Inductor chooses the names.
AOTITorchError aoti_torch_openreg_mm_out(
    AtenTensorHandle out, AtenTensorHandle a, AtenTensorHandle b);
AOTITorchError aoti_torch_openreg_bmm_out(
    AtenTensorHandle out, AtenTensorHandle a, AtenTensorHandle b);
AOTITorchError aoti_torch_openreg__int_mm_out(
    AtenTensorHandle out, AtenTensorHandle a, AtenTensorHandle b);
AOTITorchError aoti_torch_openreg_addmm_out(
    AtenTensorHandle out,
    AtenTensorHandle addend,
    AtenTensorHandle a,
    AtenTensorHandle b,
    double beta,
    double alpha);
AOTITorchError aoti_torch_openreg_baddbmm_out(
    AtenTensorHandle out,
    AtenTensorHandle addend,
    AtenTensorHandle a,
    AtenTensorHandle b,
    double beta,
    double alpha);
AOTITorchError aoti_torch_openreg__scaled_mm_out(
    AtenTensorHandle out,
    AtenTensorHandle a,
    AtenTensorHandle b,
    AtenTensorHandle scaleA,
    AtenTensorHandle scaleB,
    AtenTensorHandle* bias,
    AtenTensorHandle* scaleOut,
    int32_t* dtype,
    int32_t isFast);
AOTITorchError aoti_torch_openreg__weight_int8pack_mm(
    AtenTensorHandle input,
    AtenTensorHandle weight,
    AtenTensorHandle scales,
    AtenTensorHandle* result);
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
    AtenTensorHandle* result);
AOTITorchError aoti_torch_openreg_randint_low_out(
    AtenTensorHandle out, int64_t low, int64_t high, const int64_t* shape, int64_t rank);
AOTITorchError aoti_torch_openreg_bernoulli__float(
    AtenTensorHandle self, double p, AtenGeneratorHandle* generator);
AOTITorchError aoti_torch_openreg_bernoulli__Tensor(
    AtenTensorHandle self, AtenTensorHandle p, AtenGeneratorHandle* generator);
AOTITorchError aoti_torch_openreg_scatter_src_out(
    AtenTensorHandle out,
    AtenTensorHandle self,
    int64_t dim,
    AtenTensorHandle index,
    AtenTensorHandle source);
AOTITorchError aoti_torch_openreg_scatter_value_out(
    AtenTensorHandle out, AtenTensorHandle self, int64_t dim, AtenTensorHandle index, double value);
AOTITorchError aoti_torch_openreg_scatter_reduce_two_out(
    AtenTensorHandle out,
    AtenTensorHandle self,
    int64_t dim,
    AtenTensorHandle index,
    AtenTensorHandle source,
    const char* reduction,
    int32_t includesSelf);
AOTITorchError aoti_torch_openreg_set__source_Tensor(
    AtenTensorHandle self, AtenTensorHandle source);
// NOLINTEND(bugprone-reserved-identifier)

#ifdef __cplusplus
} // extern "C"
#endif
