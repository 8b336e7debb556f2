/// Random operators that draw as CUDA's kernels do. They take the place of the CPU's kernels in
/// the fallback, so they get CPU tensors and an `Engine`. See Note [Philox].
#pragma once

#include <ATen/core/Tensor.h>

#include "aten/fallback/Chain.h"
#include "simulator/cards/Engine.h"

namespace openreg::cards {

using MaybeGenerator = std::optional<at::Generator>;

inline Engine& philox(const MaybeGenerator& generator) {
  return *generator.value().get<Engine>();
}

/// How many threads CUDA starts for an elementwise random kernel.
int64_t threadsFor(int64_t elements);

/// In (0, 1].
inline float toUniform(uint32_t word) {
  return static_cast<float>(word) * 0x1p-32F + 0x1p-33F;
}

at::Tensor& exponential(at::Tensor& self, double rate, MaybeGenerator generator);
at::Tensor& integers(
    at::Tensor& self, int64_t from, std::optional<int64_t> to, MaybeGenerator generator);

/// For static initializers. Operators are spelled as in `aten::random_.from`.
bool addSamplers(std::initializer_list<std::pair<const char*, c10::KernelFunction>> kernels);

template <auto function>
c10::KernelFunction sampler() {
  return c10::KernelFunction::makeFromUnboxedFunction(
      c10::CompileTimeFunctionPointer<std::remove_pointer_t<decltype(function)>, function>());
}

/// For the rest of the process. A random operator that has no sampler is left to the CPU's kernel,
/// with a generator that the seed and the offset determine.
void useSamplers();

/// Makes dropout one kernel that draws its own mask, as it is on CUDA.
void fuseDropout();

} // namespace openreg::cards
