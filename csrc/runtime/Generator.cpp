#include "runtime/Generator.h"

#include <ATen/CPUGeneratorImpl.h>

#include <mutex>
#include <vector>

#include "runtime/Capture.h"
#include "runtime/Device.h"

namespace openreg {
namespace {

/// Kernels lock the engine and torch locks the wrapper, so each method takes the engine's lock.
class GeneratorImpl final : public c10::GeneratorImpl {
 public:
  GeneratorImpl(c10::DeviceIndex device, at::Generator engine)
      : c10::GeneratorImpl({kOpenReg, device}, c10::DispatchKeySet(c10::DispatchKey::PrivateUse1)),
        engine_(std::move(engine)) {}

  const at::Generator& engine() const {
    return engine_;
  }

  void set_current_seed(uint64_t seed) override {
    checkMayChange();
    const std::scoped_lock lock(impl().mutex_);
    impl().set_current_seed(seed);
  }

  uint64_t current_seed() const override {
    const std::scoped_lock lock(impl().mutex_);
    return impl().current_seed();
  }

  uint64_t seed() override {
    checkMayChange();
    const std::scoped_lock lock(impl().mutex_);
    return impl().seed();
  }

  void set_state(const c10::TensorImpl& state) override {
    checkMayChange();
    const std::scoped_lock lock(impl().mutex_);
    impl().set_state(state);
  }

  c10::intrusive_ptr<c10::TensorImpl> get_state() const override {
    const std::scoped_lock lock(impl().mutex_);
    return impl().get_state();
  }

  void set_offset(uint64_t /*offset*/) override {
    rejectOffset();
  }

  uint64_t get_offset() const override {
    rejectOffset();
  }

 private:
  /// A graph's operators draw when it is replayed, and would never see the change.
  void checkMayChange() const {
    if (capturer() != nullptr) {
      checkNotCapturing("Setting a generator's seed or state", currentStream(device().index()));
    }
  }

  [[noreturn]] static void rejectOffset() {
    C10_THROW_ERROR(
        Error,
        "An openreg generator has the CPU's algorithm, which has no offset. "
        "Use get_state() and set_state().");
  }

  GeneratorImpl* clone_impl() const override {
    const std::scoped_lock lock(impl().mutex_);
    return new GeneratorImpl(device().index(), engine_.clone());
  }

  c10::GeneratorImpl& impl() const {
    return *engine_.unsafeGetGeneratorImpl();
  }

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
