#include "simulator/fit/Values.h"

#include <c10/util/flat_hash_map.h>

#include <algorithm>
#include <mutex>

#include "native/minimal/WindowTensor.h"
#include "simulator/OperatorNames.h"
#include "simulator/fit/Sparse.h"

namespace openreg::fit {
namespace {

constexpr size_t kSmallIndexBytes = size_t{16} << 20U;

/// It is a valid loss and a valid probability, and both it and one minus it have a logarithm.
constexpr double kFloatGuess = 0.5;

/// The allocations whose contents are not real.
struct Unknowns {
  std::mutex mutex;
  ska::flat_hash_map<const void*, Contents> byAddress;
};

Unknowns& unknowns() {
  static auto& instance = *new Unknowns();
  return instance;
}

bool isTracked(const at::TensorBase& tensor) {
  return tensor.defined() && tensor.is_privateuseone() &&
      tensor.key_set().has(c10::DispatchKey::Dense) && tensor.numel() > 0 &&
      !tensor._is_zerotensor();
}

const void* allocationOf(const at::TensorBase& tensor) {
  return tensor.storage().data_ptr().get();
}

bool coversStorage(const at::TensorBase& tensor) {
  return tensor.nbytes() == tensor.storage().nbytes() && tensor.is_non_overlapping_and_dense();
}

} // namespace

Contents contentsOf(const void* allocation, size_t size) {
  const std::scoped_lock lock(unknowns().mutex);
  const auto found = unknowns().byAddress.find(allocation);
  if (found != unknowns().byAddress.end()) {
    return found->second;
  }
  return size > kSmallIndexBytes ? Contents::Blank : Contents::Real;
}

Contents contentsOf(const at::TensorBase& tensor) {
  if (isTracked(tensor)) {
    return isSmall(tensor, Source::Inputs) ? contentsOf(allocationOf(tensor), 0) : Contents::Blank;
  }
  Contents worst = Contents::Real;
  for (const at::Tensor& part : sparseParts(tensor)) {
    worst = std::max(worst, contentsOf(part));
  }
  return worst;
}

void setContents(const void* allocation, Contents contents) {
  const std::scoped_lock lock(unknowns().mutex);
  if (contents == Contents::Real) {
    unknowns().byAddress.erase(allocation);
  } else {
    unknowns().byAddress[allocation] = contents;
  }
}

bool isSmall(const at::TensorBase& tensor, Source source) {
  if (!tensor.defined() || !tensor.key_set().has(c10::DispatchKey::Dense)) {
    return true;
  }
  const c10::ScalarType dtype = tensor.scalar_type();
  const bool selects = source == Source::Inputs && (dtype == at::kBool || dtype == at::kLong);
  return std::max(tensor.nbytes(), tensor.storage().nbytes()) <=
      (selects ? kSmallIndexBytes : kSmallBytes);
}

bool isWritable(const at::TensorBase& tensor, Source source) {
  if (!isTracked(tensor)) {
    return true;
  }
  // Writing a part of what is blank would leave the rest passing for real.
  return isSmall(tensor, source) &&
      (contentsOf(tensor) != Contents::Blank || coversStorage(tensor));
}

void noteComputed(const at::TensorBase& tensor, Contents inputs) {
  for (const at::Tensor& part : sparseParts(tensor)) {
    noteComputed(part, inputs);
  }
  if (!isTracked(tensor)) {
    return;
  }
  if (inputs != Contents::Real && tensor.is_floating_point() && tensor.itemsize() > 1 &&
      tensor.is_non_overlapping_and_dense()) {
    const native::BareDispatch bare; // Equal guesses have no variance to divide by.
    native::overWindow(at::Tensor(tensor)).nan_to_num_(kFloatGuess, kFloatGuess, -kFloatGuess);
  }
  if (inputs != Contents::Real || coversStorage(tensor)) {
    setContents(allocationOf(tensor), std::min(inputs, Contents::Guessed));
  }
}

void noteSkipped(const at::TensorBase& tensor, std::optional<double> guess) {
  if (!isTracked(tensor)) {
    return;
  }
  // Filling every large mask would cost what skipping has saved.
  const bool fills = isSmall(tensor, Source::Generator) && !c10::isBitsType(tensor.scalar_type());
  if (fills && guess) {
    const native::BareDispatch bare;
    native::overWindow(at::Tensor(tensor)).fill_(*guess);
  }
  setContents(allocationOf(tensor), fills ? Contents::Guessed : Contents::Blank);
}

void clearIfBlank(const at::TensorBase& tensor) {
  for (const at::Tensor& part : sparseParts(tensor)) {
    clearIfBlank(part);
  }
  if (isTracked(tensor) && contentsOf(tensor) == Contents::Blank) {
    const native::BareDispatch bare;
    native::overWindow(at::Tensor(tensor)).zero_();
  }
}

bool picksIndex(std::string_view op) {
  static constexpr auto kNames =
      std::to_array<std::string_view>({"argmax", "argmin", "multinomial", "topk"});
  return std::ranges::count(kNames, baseName(op)) > 0;
}

double guessFor(
    std::string_view op,
    c10::ArrayRef<const at::TensorBase*> inputs,
    const at::TensorBase& result) {
  if (result.is_floating_point() || result.is_complex()) {
    return kFloatGuess;
  }
  const std::string_view name = baseName(op);
  if (name == "all") { // Checks pass.
    return 1;
  }
  if (inputs.empty()) {
    return 0;
  }
  const at::TensorBase& input = *inputs.front();
  const int64_t reduced = input.numel() / std::max<int64_t>(1, result.numel());
  if (name == "count_nonzero" || (name == "sum" && input.scalar_type() == at::kBool)) {
    // The most that it could be, since a count may go on to size a tensor.
    return result.itemsize() >= sizeof(int32_t) ? static_cast<double>(reduced) : 1;
  }
  if (name == "sum") { // It can be divided by.
    return 1;
  }
  if (!input.is_floating_point()) {
    return 0;
  }
  if (name == "eq" || name == "ne") {
    // A float equals itself and nothing else, which is how `isfinite` and `isnan` ask.
    const bool isItself = inputs.size() == 2 && inputs[1]->is_same(input);
    return isItself == (name == "eq") ? 1 : 0;
  }
  if (picksIndex(op) || name == "max") {
    // The middle, since the token that ends a text is usually at one end of the vocabulary.
    const int64_t middle = reduced / 2;
    return static_cast<double>(middle);
  }
  return 0;
}

} // namespace openreg::fit
