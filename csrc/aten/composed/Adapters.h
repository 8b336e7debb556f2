/// What `adapter` in rules.yaml may name: calls that an operator's CUDA kernel takes and its CPU
/// kernel does not. They are steps of the fallback's chain, so they work on CPU tensors, and a
/// native kernel replaces any of them as it would replace the CPU's.
#pragma once

#include "aten/fallback/Chain.h"
#include "runtime/Settings.h"

namespace openreg::adapters {

DtypeSet setOf(std::initializer_list<c10::ScalarType> dtypes);

/// What `takes` does. If the call has one of `dtypes`, it is computed in a wider one.
void widen(const HostCall& call, Next next, const DtypeSet& dtypes);

// In CudaDtypes.cpp.
void softmax(const HostCall& call, Next next);
void softmaxBackward(const HostCall& call, Next next);
void complexNansum(const HostCall& call, Next next);
void compressedHalves(const HostCall& call, Next next);
void integerHistogram(const HostCall& call, Next next);
void sumOfDiagonal(const HostCall& call, Next next);
void bfloat16Signal(const HostCall& call, Next next);
void emptyOfAnyDtype(const HostCall& call, Next next);
void floatStatistics(const HostCall& call, Next next);
void halfPrecisionState(const HostCall& call, Next next);

// In Solvers.cpp.
void anySvdDriver(const HostCall& call, Next next);
void luWithoutPivots(const HostCall& call, Next next);

// In Normalization.cpp.
void rmsNormBackward(const HostCall& call, Next next);

} // namespace openreg::adapters
