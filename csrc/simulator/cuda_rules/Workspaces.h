/// Note [Temporaries]
///
/// CUDA's kernels and libraries take memory from the caching allocator while they run: workspaces,
/// contiguous copies and partial sums. On a card the same bytes are taken, and left untouched, so
/// that the peak is the card's.
#pragma once

#include <c10/util/ArrayRef.h>
#include <c10/util/SmallVector.h>

#include <concepts>
#include <cstdint>

namespace openreg::rules {

/// One allocation. Nothing is taken for a size of zero.
struct Temporary {
  enum class Kind : std::uint8_t {
    Plain,
    Optional, ///< The kernel does without it, if there is no room.
    Cublas, ///< At most `size` of cuBLAS's workspace, which torch may keep for the next call.
  };

  template <std::integral Size>
  explicit Temporary(Size size, Kind kind = Kind::Plain) : size(size), kind(kind) {}

  std::size_t size;
  Kind kind;
};

using Temporaries = c10::SmallVector<Temporary, 8>;

/// Joins sizes in bytes, temporaries and lists of them.
template <typename... Parts>
Temporaries listOf(const Parts&... parts) {
  Temporaries list;
  const auto add = [&]<typename Part>(const Part& part) {
    if constexpr (std::same_as<Part, Temporaries>) {
      list.append(part);
    } else {
      list.emplace_back(part);
    }
  };
  (add(parts), ...);
  return list;
}

/// Allocates them all on the current device, in order, and frees them again.
void hold(c10::ArrayRef<Temporary> temporaries);

/// Whether this thread is inside `hold`, and whether it is asking for an optional temporary.
bool isTakingTemporary();
bool isTakingOptionalTemporary();

/// The bytes that torch gives cuBLAS, by the environment as it is now.
std::size_t cublasWorkspaceSize();

/// Overrides that, unless `size` is negative. A workspace that is kept grows at its next use.
void setCublasWorkspaceSize(int64_t size);

/// Frees the workspaces that cuBLAS keeps, where torch has it keep any. New ones follow the
/// environment as it is now.
void clearCublasWorkspaces();

} // namespace openreg::rules
