/// The vector code of Note [Triton kernels]. See also Note [Instruction sets].
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string_view>

#include "native/Isa.h"

namespace openreg::triton {

struct Call {
  void* result;
  std::array<const void*, 3> operands;
  int64_t count; ///< Of the result's lanes.
  const int64_t* details;
};

using Function = void (*)(const Call&);

/// Null if there is none of that name.
template <native::Isa>
Function findFunction(std::string_view name);

/// Neighbouring lanes that are not masked, and that point to neighbouring elements.
struct Run {
  int32_t lane;
  int32_t count;
  char* data; ///< Where the host finds the elements.
};

/// Returns how many it has put in `runs`, which has room for one in each lane. Sets no `data`.
template <native::Isa>
int64_t findRuns(std::span<const int64_t> pointers, const int32_t* mask, int64_t size, Run* runs);

// An element of one or two bytes is the low part of a lane of four, and loads with zeros above it.

template <native::Isa>
void loadRuns(std::span<const Run> runs, int64_t size, void* lanes);

template <native::Isa>
void storeRuns(std::span<const Run> runs, int64_t size, const void* lanes);

} // namespace openreg::triton
