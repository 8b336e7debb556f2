/// Takes a card's temporaries from the allocator at each launch. See Note [Temporaries].
#pragma once

#include "simulator/cards/Card.h"

namespace openreg::cards {

/// For the rest of the process.
void takeTemporaries(const Card& card);

/// The bytes that cuBLAS gets on a card whose `capability` is, say, 90.
size_t cublasWorkspaceSize(int capability);
/// Overrides that, unless `size` is negative. A workspace that is kept grows at its next use.
void setCublasWorkspaceSize(int64_t size);

/// Frees the workspaces that cuBLAS keeps, where torch has it keep any. New ones follow the
/// environment as it is now.
void clearCublasWorkspaces();

enum class Taking : std::uint8_t {
  Nothing,
  Temporary,
  OptionalWorkspace, ///< The kernel does without it, if there is no room.
};

/// What this thread is allocating on a kernel's behalf.
Taking nowTaking();

} // namespace openreg::cards
