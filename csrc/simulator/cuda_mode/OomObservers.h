/// Tells the program that it has run out of memory, before the error unwinds its tensors.
#pragma once

#include <cstddef>
#include <functional>

namespace openreg::cuda_mode {

using OomObserver = std::function<void(int device, size_t size, size_t capacity, size_t available)>;

/// It is called with no lock held, so it may take a snapshot. Null removes it.
void setOomObserver(OomObserver observer);

} // namespace openreg::cuda_mode
