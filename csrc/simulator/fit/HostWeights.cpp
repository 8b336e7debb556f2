#include "simulator/fit/HostWeights.h"

#include <ATen/ops/cat_cpu_dispatch.h>
#include <ATen/ops/cat_meta_dispatch.h>
#include <ATen/ops/copy_native.h>
#include <ATen/ops/empty_strided_cpu_dispatch.h>
#include <sys/mman.h>
#include <torch/library.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <fstream>

#include "runtime/Launch.h"
#include "runtime/QuietWarnings.h"
#include "simulator/fit/Guesses.h"
#include "simulator/fit/Values.h"

namespace openreg::fit {
namespace {

/// The part of some memory that is whole units.
std::span<char> alignedPart(char* begin, size_t size, size_t unit) {
  const size_t skipped = std::min(size, -reinterpret_cast<uintptr_t>(begin) % unit);
  return {begin + skipped, (size - skipped) / unit * unit};
}

bool isCheckpoint(std::string_view file) {
  const auto suffixes = {".safetensors", ".bin", ".ckpt", ".pt", ".pth"};
  // In the Hub's cache, a file's name is its hash.
  return file.find("/models--") != std::string_view::npos ||
      std::ranges::any_of(suffixes, [&](const char* suffix) { return file.ends_with(suffix); });
}

/// Where checkpoints are mapped, as of the first question. One serves a whole operator.
class MappedCheckpoints {
 public:
  bool hold(const at::Tensor& tensor) {
    if (tensor.storage().resizable()) { // It is the allocator's, which is quicker to tell.
      return false;
    }
    if (!hasRead_) {
      read();
    }
    const auto address = reinterpret_cast<uintptr_t>(tensor.const_data_ptr());
    return std::ranges::any_of(
        ranges_, [&](const Range& each) { return each.begin <= address && address < each.end; });
  }

 private:
  struct Range {
    uintptr_t begin;
    uintptr_t end;
  };

  void read() {
    std::ifstream maps("/proc/self/maps");
    for (std::string line; std::getline(maps, line);) {
      if (isCheckpoint(line)) { // It ends with the file's path.
        char* dash = nullptr;
        const uintptr_t begin = std::strtoull(line.c_str(), &dash, 16);
        ranges_.push_back({.begin = begin, .end = std::strtoull(dash + 1, nullptr, 16)});
      }
    }
    hasRead_ = true;
  }

  bool hasRead_ = false;
  std::vector<Range> ranges_;
};

bool isPlainHostMemory(const at::Tensor& tensor) {
  return tensor.is_cpu() && tensor.key_set().has(c10::DispatchKey::Dense) &&
      !tensor._is_zerotensor() && !tensor.is_neg() && !tensor.is_conj() &&
      tensor.storage().nbytes() >= tensor.nbytes();
}

/// Whether zeros of `dtype` will do for the values of all `sources`.
bool willZerosDo(const char* op, at::TensorList sources, c10::ScalarType dtype) {
  if (isInHostWork() || !std::ranges::all_of(sources, isPlainHostMemory)) {
    return false;
  }
  MappedCheckpoints checkpoints;
  bool isGuess = false;
  for (const at::Tensor& source : sources) {
    const bool areFloats = c10::isFloatingType(dtype) && source.is_floating_point();
    if (areFloats && checkpoints.hold(source)) {
      isGuess = true;
      continue;
    }
    const bool areWide = c10::elementSize(dtype) > 1 && source.itemsize() > 1;
    const bool keepsZero = dtype == source.scalar_type() || (areFloats && areWide);
    if (!keepsZero || !source.is_non_overlapping_and_dense() ||
        !isAllZeros(source.const_data_ptr(), source.nbytes())) {
      return false;
    }
  }
  if (isGuess) {
    noteGuess(op, Guess::Kind::Read);
  }
  return true;
}

at::Tensor& copyOnHost(at::Tensor& self, const at::Tensor& source, bool nonBlocking) {
  const bool isLargeAndWhole = isPlainHostMemory(self) && self.nbytes() > kSmallBytes &&
      self.is_non_overlapping_and_dense() && isPlainHostMemory(source) &&
      self.sizes() == source.sizes() && !self.is_alias_of(source);
  if (!isLargeAndWhole || !willZerosDo("aten::copy_", source, self.scalar_type())) {
    return at::native::copy_(self, source, nonBlocking);
  }
  zeroWithoutMemory(self.mutable_data_ptr(), self.nbytes());
  return self;
}

/// Transformers joins the weights of a layer's experts as it loads them.
at::Tensor catOnHost(const at::ITensorListRef& tensors, int64_t dim) {
  const at::Tensor layout = at::meta::cat(tensors, dim);
  const std::vector<at::Tensor> sources(tensors.begin(), tensors.end());
  if (layout.nbytes() <= kSmallBytes || !willZerosDo("aten::cat", sources, layout.scalar_type())) {
    return at::cpu::cat(tensors, dim);
  }
  const at::Tensor result =
      at::cpu::empty_strided(layout.sizes(), layout.strides(), layout.scalar_type());
  zeroWithoutMemory(result.mutable_data_ptr(), result.nbytes());
  return result;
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
  const QuietWarnings quiet; // About replacing a kernel.
  library.impl("cat", catOnHost);
  library.impl("copy_", copyOnHost);
}

} // namespace openreg::fit
