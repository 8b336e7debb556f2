/// Note [Philox]
///
/// On a card, a generator's state is a seed and an offset. A kernel reserves some words at the
/// offset, and each of its threads reads them from a Philox4x32-10 sequence of its own. Which
/// thread makes which element depends on how many the card can run at once, so large tensors
/// differ between cards.
#pragma once

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/core/PhiloxRNGEngine.h>

#include <array>

namespace openreg::cards {

using Words = std::array<uint32_t, 4>;

/// The words that one kernel has reserved.
struct Draws {
  at::Philox4_32 sequence(uint64_t thread, uint64_t draw = 0) const {
    return at::Philox4_32(seed, thread, offset / 4 + draw);
  }

  Words of(uint64_t thread, uint64_t draw) const {
    at::Philox4_32 next = sequence(thread, draw);
    return {next(), next(), next(), next()};
  }

  uint64_t seed;
  uint64_t offset;
};

/// The CPU's generator without a card, and CUDA's with one. It is both because a program may seed
/// it before the card is chosen.
class Engine final : public at::CPUGeneratorImpl {
 public:
  void set_current_seed(uint64_t seed) override;
  void set_offset(uint64_t offset) override;
  uint64_t get_offset() const override;
  void set_state(const c10::TensorImpl& state) override;
  c10::intrusive_ptr<c10::TensorImpl> get_state() const override;

  /// Takes the lock itself. `words` is for each thread.
  Draws reserve(uint64_t words);

 private:
  Engine* clone_impl() const override;

  uint64_t offset_ = 0;
};

} // namespace openreg::cards
