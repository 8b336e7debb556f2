/// When CUDA uses TF32, in which tensor cores keep ten bits of each float32 factor's fraction, and
/// add up in float32. These are the conditions of `tf32` in the tables.
#pragma once

#include "aten/rules/Vocabulary.h"

namespace openreg::rules {

bool productUsesTf32(const Tensor& left, const Tensor& right);
bool convolutionUsesTf32(const Tensor& input, const Tensor& weight, int64_t groups);

} // namespace openreg::rules
