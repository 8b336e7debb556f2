/// What `kernel` in the tables may name. Each is a `Kernel` of CudaRules.h.
#pragma once

#include "simulator/cuda_rules/CudaRules.h"

namespace openreg::rules {

/// Runs the CPU's composite as one kernel, so that its steps neither allocate nor save anything.
void fused(const c10::OperatorHandle& op, c10::Stack& stack, Next own);

/// Without the buffer that the CPU keeps for the gradient.
void logSigmoid(const c10::OperatorHandle& op, c10::Stack& stack, Next own);
void logSigmoidBackward(const c10::OperatorHandle& op, c10::Stack& stack, Next own);

/// Returns the statistics in evaluation too, and never in 16 bits.
void batchNorm(const c10::OperatorHandle& op, c10::Stack& stack, Next own);

/// Always keeps room for each index's bag, and keeps positions only for the maximum.
void embeddingBag(const c10::OperatorHandle& op, c10::Stack& stack, Next own);

/// The result of `col2im` starts with its input's size, and keeps that storage.
void fold(const c10::OperatorHandle& op, c10::Stack& stack, Next own);

/// Takes no floating-point copy of integers.
void convertWhileReading(const c10::OperatorHandle& op, c10::Stack& stack, Next own);

/// Inside the backward of `renorm`, reduces float32 in float32.
void stepOfRenorm(const c10::OperatorHandle& op, c10::Stack& stack, Next own);

/// CUDA's only driver is `gels`, so that is the default.
void leastSquares(const c10::OperatorHandle& op, c10::Stack& stack, Next own);

} // namespace openreg::rules
