/// What a dry run knows of the values in device memory. See Note [Dry runs].
#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <string_view>

namespace openreg::fit {

/// From best to worst. It belongs to a whole storage.
enum class Knowledge : std::uint8_t {
  Known, ///< As a real run would have it, or not written yet.
  Guessed, ///< Harmless values, or what has been computed from such.
  Blank, ///< Never touched.
};

/// A tensor on the host is known.
Knowledge knowledgeOf(const at::TensorBase& tensor);
Knowledge knowledgeOf(const void* allocation, size_t size);
void setKnowledge(const void* allocation, Knowledge knowledge);

/// Whether a tensor, on any device, is worth computing. Masks and indices may be larger than the
/// rest, because scripts branch on them, unless they are `random`.
bool isSmall(const at::TensorBase& tensor, bool random);

/// Whether a kernel may write `tensor`.
bool isWritable(const at::TensorBase& tensor, bool random);

/// After a kernel has written `tensor` from inputs of which the worst was `inputs`.
void noteComputed(const at::TensorBase& tensor, Knowledge inputs);

/// After a kernel that would have written `tensor` has been skipped. If small, it gets `guess`, or
/// without one keeps its values.
void noteSkipped(const at::TensorBase& tensor, std::optional<double> guess);

/// Whether `op` picks an index, which from equal guesses would always be the first.
bool picksIndex(std::string_view op);

/// A value for a result of `op` with which a script is likely to go on.
double guessFor(
    std::string_view op, c10::ArrayRef<const at::TensorBase*> inputs, const at::TensorBase& result);

} // namespace openreg::fit
