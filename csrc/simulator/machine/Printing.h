#pragma once

#include "simulator/machine/Memory.h"
#include "simulator/machine/Register.h"

namespace openreg::machine {

/// Carries out a `Print`: a line for each lane on the standard output, as on a GPU.
void print(const Instruction& instruction, Registers& registers, const Coordinates& program);

/// Carries out a `Printf`, thread by thread. Throws a `Fault` for a wild pointer.
void printFormatted(
    const Instruction& instruction, Registers& registers, Memory& memory, int32_t threads);

} // namespace openreg::machine
