#include "simulator/fit/HostWeights.h"

#include <ATen/ops/copy_native.h>
#include <sys/mman.h>
#include <torch/library.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <fstream>

#include "runtime/Launch.h"
#include "simulator/fit/Guesses.h"
#include "simulator/fit/Values.h"

namespace openreg::fit {
namespace {

/// The part of some memory that is whole units.
std::span<char> alignedPart(char* begin, size_t size, size_t unit) {
  const size_t skipped = std::min(size, -reinterpret_cast<uintptr_t>(begin) % unit);
  return {begin + skipped, (size - skipped) / unit * unit};
}

/// The file that is mapped at `pointer`, or nothing.
std::string fileMappedAt(const void* pointer) {
  const auto address = reinterpret_cast<uintptr_t>(pointer);
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    char* dash = nullptr;
    const uintptr_t begin = std::strtoull(line.c_str(), &dash, 16);
    if (begin <= address && address < std::strtoull(dash + 1, nullptr, 16)) {
      return line.substr(std::min(line.find('/'), line.size()));
    }
  }
  return {};
}

bool isInCheckpoint(const at::Tensor& tensor) {
  if (tensor.storage().resizable()) { // It is the allocator's, which is quicker to tell.
    return false;
  }
  const std::string file = fileMappedAt(tensor.const_data_ptr());
  const auto suffixes = {".safetensors", ".bin", ".ckpt", ".pt", ".pth"};
  // In the Hub's cache, a file's name is its hash.
  return file.find("/models--") != std::string::npos ||
      std::ranges::any_of(suffixes, [&](const char* suffix) { return file.ends_with(suffix); });
}

bool isPlainHostMemory(const at::Tensor& tensor) {
  return tensor.is_cpu() && tensor.key_set().has(c10::DispatchKey::Dense) &&
      !tensor._is_zerotensor() && !tensor.is_neg() && !tensor.is_conj() &&
      tensor.storage().nbytes() >= tensor.nbytes();
}

/// Whether zeros will do for what `self.copy_(source)` would write.
bool canSkipCopy(const at::Tensor& self, const at::Tensor& source) {
  if (!isPlainHostMemory(self) || !isPlainHostMemory(source) || self.nbytes() <= kSmallBytes ||
      self.sizes() != source.sizes() || !self.is_non_overlapping_and_dense() ||
      self.is_alias_of(source) || isInHostWork()) {
    return false;
  }
  const bool areFloats = self.is_floating_point() && source.is_floating_point();
  if (areFloats && isInCheckpoint(source)) {
    noteGuess("aten::copy_", Guess::Kind::Read);
    return true;
  }
  const bool keepsZero =
      self.dtype() == source.dtype() || (areFloats && self.itemsize() > 1 && source.itemsize() > 1);
  return keepsZero && source.is_non_overlapping_and_dense() &&
      isAllZeros(source.const_data_ptr(), source.nbytes());
}

at::Tensor& copyOnHost(at::Tensor& self, const at::Tensor& source, bool nonBlocking) {
  if (!canSkipCopy(self, source)) {
    return at::native::copy_(self, source, nonBlocking);
  }
  zeroWithoutMemory(self.mutable_data_ptr(), self.nbytes());
  return self;
}

} // namespace

void zeroWithoutMemory(void* pointer, size_t size) {
  char* const begin = static_cast<char*>(pointer);
  const std::span<char> pages = alignedPart(begin, size, getpagesize());
  // `MADV_FREE` fails unless they are private and anonymous, and only those then read as zeros.
  if (madvise(pages.data(), pages.size(), MADV_FREE) != 0 ||
      madvise(pages.data(), pages.size(), MADV_DONTNEED) != 0) {
    std::memset(begin, 0, size);
    return;
  }
  std::fill(begin, pages.data(), 0);
  std::fill(pages.data() + pages.size(), begin + size, 0);
  // Reading them then takes a fault for every 2 MiB, and not for every page.
  const std::span<char> huge = alignedPart(begin, size, size_t{2} << 20U);
  madvise(huge.data(), huge.size(), MADV_HUGEPAGE);
}

bool isAllZeros(const void* pointer, size_t size) {
  const auto* const bytes = static_cast<const char*>(pointer);
  return size == 0 || (bytes[0] == 0 && std::memcmp(bytes, bytes + 1, size - 1) == 0);
}

void skipCopiesOfWeights() {
  static auto& library =
      *new torch::Library(torch::Library::IMPL, "aten", c10::DispatchKey::CPU, __FILE__, __LINE__);
  library.impl("copy_", copyOnHost);
}

} // namespace openreg::fit
