#pragma once

#include "simulator/triton/Memory.h"

namespace openreg::triton {

class Inspector;

/// Runs every program of a launch. `inspector` may be null.
///
/// They run in order wherever the order could show. One that keeps polling an atomic makes way for
/// later ones, so programs may wait for each other as they do on a GPU.
void runGrid(const Program& program, const Arguments& arguments, Inspector* inspector);

} // namespace openreg::triton
