#include "simulator/cards/Engine.h"

#include <ATen/EmptyTensor.h>

#include <cstring>
#include <mutex>

#include "runtime/Profile.h"

namespace openreg::cards {
namespace {

void checkHasOffset() {
  TORCH_CHECK(
      profile().generator == GeneratorKind::Philox,
      "An openreg generator has the CPU's algorithm, which has no offset. "
      "Use get_state() and set_state(), or choose a card with OPENREG_GPU.");
}

} // namespace

void Engine::set_current_seed(uint64_t seed) {
  CPUGeneratorImpl::set_current_seed(seed);
  offset_ = 0;
}

void Engine::set_offset(uint64_t offset) {
  checkHasOffset();
  TORCH_CHECK(offset % 4 == 0, "offset must be a multiple of 4");
  offset_ = offset;
}

uint64_t Engine::get_offset() const {
  checkHasOffset();
  return offset_;
}

void Engine::set_state(const c10::TensorImpl& state) {
  at::detail::check_rng_state(state);
  const auto size = static_cast<size_t>(state.numel());
  const bool isPhilox = size == sizeof(Draws) || size == sizeof(Draws::seed);
  if (profile().generator == GeneratorKind::Cpu) {
    TORCH_CHECK(
        !isPhilox, "RNG state is wrong size: ", size,
        " bytes are a GPU's state, which needs a card. Choose one with OPENREG_GPU.");
    CPUGeneratorImpl::set_state(state);
    return;
  }
  TORCH_CHECK(
      isPhilox, "RNG state is wrong size: a card's has 16 bytes, but this has ", size,
      ". A state that was saved without OPENREG_GPU loads only without it.");
  Draws saved{};
  std::memcpy(&saved, state.data(), size);
  set_offset(saved.offset); // First, since it may refuse.
  CPUGeneratorImpl::set_current_seed(saved.seed);
}

c10::intrusive_ptr<c10::TensorImpl> Engine::get_state() const {
  if (profile().generator == GeneratorKind::Cpu) {
    return CPUGeneratorImpl::get_state();
  }
  const Draws saved{current_seed(), offset_};
  const at::TensorBase state = at::detail::empty_cpu({sizeof(saved)}, at::kByte);
  std::memcpy(state.mutable_data_ptr(), &saved, sizeof(saved));
  return state.getIntrusivePtr();
}

Draws Engine::reserve(uint64_t words) {
  const std::scoped_lock lock(mutex_);
  const Draws reserved{current_seed(), offset_};
  offset_ += (words + 3) / 4 * 4;
  return reserved;
}

Engine* Engine::clone_impl() const {
  auto copy = std::make_unique<Engine>();
  copy->CPUGeneratorImpl::set_state(*CPUGeneratorImpl::get_state());
  copy->offset_ = offset_;
  return copy.release();
}

} // namespace openreg::cards
