#include "runtime/Generator.h"

#include <ATen/CPUGeneratorImpl.h>

#include <mutex>
#include <vector>

#include "runtime/Device.h"
#include "runtime/Error.h"
#include "runtime/Profile.h"
#include "runtime/handlers/CaptureHandler.h"

namespace openreg {
namespace {

/// The current stream, if any stream is being captured. It never starts the driver.
std::optional<Stream> watchedStream(c10::DeviceIndex device) {
  return captureHandlers.any() ? std::optional(currentStream(device)) : std::nullopt;
}

void announceHostCall(std::string_view op, c10::DeviceIndex device) {
  if (const auto stream = watchedStream(device)) {
    captureHandlers.notify(&CaptureHandler::beforeHostCall, op, *stream);
  }
}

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
    if (const auto stream = watchedStream(device().index());
        stream && seed == current_seed() && captureIdOf(*stream) != 0) {
      return; // As on CUDA, where each replay goes on from the last.
    }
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
    const auto stream = watchedStream(device().index());
    if (!stream ||
        !captureHandlers.ask(&CaptureHandler::captureSetState, engine(), state, *stream)) {
      checkMayChange();
      withEngine([&](auto& engine) { engine.set_state(state); });
    }
  }

  c10::intrusive_ptr<c10::TensorImpl> get_state() const override {
    auto state = withEngine([](auto& engine) { return engine.get_state(); });
    if (const auto stream = watchedStream(device().index())) {
      captureHandlers.notify(&CaptureHandler::onGetState, engine(), std::ref(*state), *stream);
    }
    return state;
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

  void set_offset(uint64_t offset) override {
    checkMayChange();
    withEngine([&](auto& engine) { engine.set_offset(offset); });
  }

  uint64_t get_offset() const override {
    return withEngine([](auto& engine) { return engine.get_offset(); });
  }

 private:
  /// Recorded operators draw when they are replayed, and would never see the change.
  void checkMayChange() const {
    announceHostCall("Setting a generator's seed or state", device().index());
  }

  GeneratorImpl* clone_impl() const override {
    announceHostCall("Cloning a generator", device().index());
    const auto copy = withEngine([](auto& engine) { return engine.clone(); });
    return new GeneratorImpl(device().index(), at::Generator(copy));
  }

  mutable std::mutex engineMutex_; ///< For which engine it is, not for that engine's state.
  at::Generator engine_;
};

at::Generator generatorFor(c10::DeviceIndex device) {
  const auto newEngine = profile().newEngine;
  at::Generator engine = newEngine != nullptr
      ? at::Generator(c10::intrusive_ptr<c10::GeneratorImpl>::reclaim(newEngine()))
      : at::detail::createCPUGenerator();
  return at::make_generator<GeneratorImpl>(device, std::move(engine));
}

} // namespace

at::Generator newGenerator(c10::DeviceIndex device) {
  announceHostCall("Making a generator", device);
  return generatorFor(resolveLazily(device));
}

const at::Generator& defaultGenerator(c10::DeviceIndex device) {
  // Leaked, like all the runtime's state: other threads may outlive static destructors.
  static const auto& generators = *[] {
    auto all = std::make_unique<std::vector<at::Generator>>();
    int count = 0; // With hidden ones, which may yet be shown.
    check(orGetDeviceCount(&count));
    for (int index = 0; index < count; ++index) {
      all->emplace_back(generatorFor(static_cast<c10::DeviceIndex>(index))).seed();
    }
    return all.release();
  }();
  return generators[resolveLazily(device)];
}

// LITERALINCLUDE START: engine.
at::Generator engineOf(const std::optional<at::Generator>& given, c10::DeviceIndex device) {
  const at::Generator& generator = given && given->defined() ? *given : defaultGenerator(device);
  TORCH_CHECK(
      generator.device().type() == kOpenReg, "Expected a '", nameOf(kOpenReg),
      "' device type for generator but found '", generator.device().type(), "'");
  return generator.get<GeneratorImpl>()->engine();
}
// LITERALINCLUDE END: engine.

} // namespace openreg
