/// Takes a card's temporaries from the allocator at each launch. See Note [Temporaries].
#pragma once

#include "simulator/cards/Card.h"

namespace openreg::cards {

/// For the rest of the process.
void takeTemporaries(const Card& card);

/// Frees the workspaces that cuBLAS keeps, where torch has it keep any.
void clearCublasWorkspaces();

/// Whether this thread is allocating a temporary.
bool isTakingTemporaries();

} // namespace openreg::cards
