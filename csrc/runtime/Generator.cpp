#include "runtime/Generator.h"

#include <ATen/CPUGeneratorImpl.h>

#include <mutex>
#include <vector>

#include "runtime/Device.h"
#include "runtime/Handler.h"

namespace openreg {
namespace {

/// Kernels lock the engine and torch locks the wrapper, so each method takes the engine's lock.
class GeneratorImpl final : public c10::GeneratorImpl {
  template <typename Action>
  auto withEngine(Action action) const {
    at::Generator current = engine();
    const std::scoped_lock lock(current.mutex());
    return action(*current.unsafeGetGeneratorImpl());
  }

 public:
  GeneratorImpl(c10::DeviceIndex device, at::Generator engine)
      : c10::GeneratorImpl({kOpenReg, device}, c10::DispatchKeySet(c10::DispatchKey::PrivateUse1)),
        engine_(std::move(engine)) {}

  at::Generator engine() const {
    const std::scoped_lock lock(engineMutex_);
    return engine_;
  }

  void set_current_seed(uint64_t seed) override {
    checkMayChange();
    withEngine([&](auto& engine) { engine.set_current_seed(seed); });
  }

  uint64_t current_seed() const override {
    return withEngine([](auto& engine) { return engine.current_seed(); });
  }

  uint64_t seed() override {
    checkMayChange();
    return withEngine([](auto& engine) { return engine.seed(); });
  }

  void set_state(const c10::TensorImpl& state) override {
    checkMayChange();
    withEngine([&](auto& engine) { engine.set_state(state); });
  }

  c10::intrusive_ptr<c10::TensorImpl> get_state() const override {
    return withEngine([](auto& engine) { return engine.get_state(); });
  }

  /// These two share an engine instead of copying it, so a graph that captures a draw follows.
  c10::intrusive_ptr<c10::GeneratorImpl> graphsafe_get_state() const override {
    return c10::make_intrusive<GeneratorImpl>(device().index(), engine());
  }

  void graphsafe_set_state(const c10::intrusive_ptr<c10::GeneratorImpl>& other) override {
    at::Generator shared = engineOf(at::Generator(other), device().index());
    const std::scoped_lock lock(engineMutex_);
    engine_ = std::move(shared);
  }

  void set_offset(uint64_t /*offset*/) override {
    rejectOffset();
  }

  uint64_t get_offset() const override {
    rejectOffset();
  }

 private:
  /// Recorded operators draw when they are replayed, and would never see the change.
  void checkMayChange() const {
    if (hasHandlers() && isInitialized()) {
      const Stream stream = currentStream(device().index());
      notifyAll(&Handler::beforeHostCall, "Setting a generator's seed or state", stream);
    }
  }

  [[noreturn]] static void rejectOffset() {
    C10_THROW_ERROR(
        Error,
        "An openreg generator has the CPU's algorithm, which has no offset. "
        "Use get_state() and set_state().");
  }

  GeneratorImpl* clone_impl() const override {
    const auto copy = withEngine([](auto& engine) { return engine.clone(); });
    return new GeneratorImpl(device().index(), at::Generator(copy));
  }

  mutable std::mutex engineMutex_; ///< For which engine it is, not for that engine's state.
  at::Generator engine_;
};

} // namespace

at::Generator newGenerator(c10::DeviceIndex device) {
  return at::make_generator<GeneratorImpl>(resolveLazily(device), at::detail::createCPUGenerator());
}

const at::Generator& defaultGenerator(c10::DeviceIndex device) {
  // Leaked, like all the runtime's state: other threads may outlive static destructors.
  static const auto& generators = *[] {
    auto all = std::make_unique<std::vector<at::Generator>>();
    for (c10::DeviceIndex index = 0; index < deviceCount(); ++index) {
      all->emplace_back(newGenerator(index)).seed();
    }
    return all.release();
  }();
  return generators[resolveLazily(device)];
}

// LITERALINCLUDE START: engine.
at::Generator engineOf(const std::optional<at::Generator>& given, c10::DeviceIndex device) {
  const at::Generator& generator = given && given->defined() ? *given : defaultGenerator(device);
  TORCH_CHECK(
      generator.device().type() == kOpenReg, "Expected a '", kOpenReg,
      "' device type for generator but found '", generator.device().type(), "'");
  return generator.get<GeneratorImpl>()->engine();
}
// LITERALINCLUDE END: engine.

} // namespace openreg
