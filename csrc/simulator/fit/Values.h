/// What a dry run knows of the values in device memory. See Note [Dry runs].
#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <string_view>

namespace openreg::fit {

/// What a storage holds, from best to worst.
enum class Contents : std::uint8_t {
  Real, ///< What a real run would have, or nothing written yet.
  Guessed, ///< Guesses, or what has been computed from such.
  Blank, ///< The kernels that would have written it were skipped.
};

/// A tensor on the host is real. A sparse one is as good as the worst of its indices and values.
Contents contentsOf(const at::TensorBase& tensor);
Contents contentsOf(const void* allocation, size_t size);
void setContents(const void* allocation, Contents contents);

/// A tensor up to this size is worth computing, or filling with a guess.
constexpr size_t kSmallBytes = size_t{256} << 10U;

/// Where values come from. Masks and indices are computed up to a larger size, because scripts
/// branch on them, but not random ones, of which any will do.
enum class Source : std::uint8_t { Inputs, Generator };

/// Whether a tensor, on any device, is worth computing.
bool isSmall(const at::TensorBase& tensor, Source source);

/// Whether a kernel may write `tensor`.
bool isWritable(const at::TensorBase& tensor, Source source);

/// After a kernel has written `tensor` from inputs of which the worst was `inputs`.
void noteComputed(const at::TensorBase& tensor, Contents inputs);

/// After a kernel that would have written `tensor` has been skipped. If small, it gets `guess`, or
/// without one keeps its values.
void noteSkipped(const at::TensorBase& tensor, std::optional<double> guess);

/// Before a kernel has to read `tensor` whatever it holds. What is blank becomes zeros, since the
/// last owner's bytes could be indices out of bounds.
void clearIfBlank(const at::TensorBase& tensor);

/// Whether `op` picks an index, which from equal guesses would always be the first.
bool picksIndex(std::string_view op);

/// A value for a result of `op` with which a script is likely to go on.
double guessFor(
    std::string_view op, c10::ArrayRef<const at::TensorBase*> inputs, const at::TensorBase& result);

} // namespace openreg::fit
