/// Note [Specializing a launch]
///
/// Much of what a program computes is the same in every program of its launch: a thread's place in
/// a shared array, the mask of `thread < width`, a loop that halves `width`. A large launch does
/// that work once. It walks through the kernel as one sample program would, and writes a new kernel
/// of four parts:
///
/// 1. A prologue has the instructions whose operands are the same in all programs, each with a
///    register of its own for the result. It runs once on each host thread.
/// 2. A path has the others, in a straight line, with loops unrolled. A branch that may differ
///    between programs becomes a guard, which leaves the path unless it goes as the sample's did.
/// 3. Each guard has an exit, which copies the prologue's results to the registers that the
///    original would have them in, and jumps to the same branch there.
/// 4. The original follows, unchanged.
///
/// So the sample decides only how fast a program is. It changes no result and no finding.
#pragma once

#include <memory>

#include "simulator/machine/Memory.h"

namespace openreg::machine {

/// The kernel for these arguments alone, or null if the launch is too small to repay the work.
std::unique_ptr<const Executable> specialize(
    const Executable& executable, const Arguments& arguments, bool isInspected);

} // namespace openreg::machine
