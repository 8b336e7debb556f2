#pragma once

#include "simulator/machine/Memory.h"
#include "simulator/machine/Register.h"

namespace openreg::machine {

/// Carries out a `Print`: a line for each lane on the standard output, as on a GPU.
void print(const Instruction& instruction, Registers& registers, const Coordinates& program);

} // namespace openreg::machine
