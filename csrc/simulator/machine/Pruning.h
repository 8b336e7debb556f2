#pragma once

#include <span>

#include "simulator/machine/Program.h"

namespace openreg::machine {

/// For instructions that run in a straight line, and whose jumps all leave it: drops those whose
/// results are never used, and sets the `neededLanes` of the others. A store's must be set already.
void prune(std::vector<Instruction>& path, std::span<const RegisterType> registers);

} // namespace openreg::machine
