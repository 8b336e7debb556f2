#include "simulator/fit/Values.h"

#include <c10/util/flat_hash_map.h>

#include <algorithm>
#include <mutex>

#include "native/minimal/WindowTensor.h"

namespace openreg::fit {
namespace {

constexpr size_t kSmallBytes = size_t{256} << 10U;
constexpr size_t kSmallIndexBytes = size_t{16} << 20U;

/// A loss, a probability, and its complement all have a logarithm.
constexpr double kHarmless = 0.5;

/// The allocations that are not known.
struct Unknowns {
  std::mutex mutex;
  ska::flat_hash_map<const void*, Knowledge> byAddress;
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

std::string_view rootOf(std::string_view op) {
  op.remove_prefix(op.rfind(':') + 1);
  return op.substr(0, op.find('.'));
}

} // namespace

Knowledge knowledgeOf(const void* allocation, size_t size) {
  const std::scoped_lock lock(unknowns().mutex);
  const auto found = unknowns().byAddress.find(allocation);
  if (found != unknowns().byAddress.end()) {
    return found->second;
  }
  return size > kSmallIndexBytes ? Knowledge::Blank : Knowledge::Known;
}

Knowledge knowledgeOf(const at::TensorBase& tensor) {
  if (!isTracked(tensor)) {
    return Knowledge::Known;
  }
  return isSmall(tensor, /*random=*/false) ? knowledgeOf(allocationOf(tensor), 0)
                                           : Knowledge::Blank;
}

void setKnowledge(const void* allocation, Knowledge knowledge) {
  const std::scoped_lock lock(unknowns().mutex);
  if (knowledge == Knowledge::Known) {
    unknowns().byAddress.erase(allocation);
  } else {
    unknowns().byAddress[allocation] = knowledge;
  }
}

bool isSmall(const at::TensorBase& tensor, bool random) {
  if (!tensor.defined() || !tensor.key_set().has(c10::DispatchKey::Dense)) {
    return true;
  }
  const c10::ScalarType dtype = tensor.scalar_type();
  const bool selects = !random && (dtype == at::kBool || dtype == at::kLong);
  return std::max(tensor.nbytes(), tensor.storage().nbytes()) <=
      (selects ? kSmallIndexBytes : kSmallBytes);
}

bool isWritable(const at::TensorBase& tensor, bool random) {
  return !isTracked(tensor) ||
      (isSmall(tensor, random) &&
       (knowledgeOf(tensor) != Knowledge::Blank || coversStorage(tensor)));
}

void noteComputed(const at::TensorBase& tensor, Knowledge inputs) {
  if (!isTracked(tensor)) {
    return;
  }
  if (inputs != Knowledge::Known && tensor.is_floating_point() && tensor.itemsize() > 1 &&
      tensor.is_non_overlapping_and_dense()) {
    const native::BareDispatch bare; // Equal guesses have no variance to divide by.
    native::overWindow(at::Tensor(tensor)).nan_to_num_(kHarmless, kHarmless, -kHarmless);
  }
  if (inputs != Knowledge::Known || coversStorage(tensor)) {
    setKnowledge(allocationOf(tensor), std::min(inputs, Knowledge::Guessed));
  }
}

void noteSkipped(const at::TensorBase& tensor, std::optional<double> guess) {
  if (!isTracked(tensor)) {
    return;
  }
  // Filling every large mask would cost what skipping has saved.
  const bool fills = isSmall(tensor, /*random=*/true) && !c10::isBitsType(tensor.scalar_type());
  if (fills && guess) {
    const native::BareDispatch bare;
    native::overWindow(at::Tensor(tensor)).fill_(*guess);
  }
  setKnowledge(allocationOf(tensor), fills ? Knowledge::Guessed : Knowledge::Blank);
}

bool picksIndex(std::string_view op) {
  static constexpr auto kNames =
      std::to_array<std::string_view>({"argmax", "argmin", "multinomial", "topk"});
  return std::ranges::count(kNames, rootOf(op)) > 0;
}

double guessFor(
    std::string_view op,
    c10::ArrayRef<const at::TensorBase*> inputs,
    const at::TensorBase& result) {
  if (result.is_floating_point() || result.is_complex()) {
    return kHarmless;
  }
  const std::string_view name = rootOf(op);
  const at::TensorBase* const input = inputs.empty() ? nullptr : inputs.front();
  if ((name == "eq" || name == "ne") && input != nullptr && input->is_floating_point()) {
    // A float equals itself and nothing else, which is how `isfinite` and `isnan` ask.
    const bool isItself = inputs.size() == 2 && inputs[1]->is_same(*input);
    return isItself == (name == "eq") ? 1 : 0;
  }
  if ((picksIndex(op) || name == "max") && input != nullptr && input->is_floating_point()) {
    // The middle, since the token that ends a text is usually at one end of the vocabulary.
    const int64_t middle = input->numel() / std::max<int64_t>(1, result.numel()) / 2;
    return static_cast<double>(middle);
  }
  // Checks pass, and a count can be divided by.
  return name == "all" || name == "sum" || name == "count_nonzero" ? 1 : 0;
}

} // namespace openreg::fit
