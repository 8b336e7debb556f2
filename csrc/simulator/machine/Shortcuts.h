/// Operations on the forms of Note [Forms].
#pragma once

#include "simulator/machine/Register.h"

namespace openreg::machine {

/// Returns false if the lanes have to be computed one by one. Each operand is a whole register, and
/// not all of them are uniform. A shortcut never wraps an integer.
using Shortcut =
    bool (*)(Register& result, const Register& a, const Register& b, const Register& c);

/// Null if there is none.
Shortcut findShortcut(Op op, Type type);

/// The same for a `Copy` into a whole register, from the lane `start` of `source`.
bool copyForm(Register& result, Register& source, int32_t start, std::span<const Axis> axes);

} // namespace openreg::machine
