// Loads and runs a model that AOTInductor compiled for the device.
#include <torch/csrc/inductor/aoti_runner/model_container_runner.h>

#include "aten/fallback/Fallback.h"
#include "integrations/inductor/openreg_inductor.h"
#include "runtime/Device.h"

namespace openreg {
namespace {

using torch::inductor::AOTIModelContainerRunner;

class ModelRunner final : public AOTIModelContainerRunner {
 public:
  ModelRunner(
      const std::string& library,
      size_t instances,
      const std::string& device,
      const std::string& binaries,
      bool isSingleThreaded)
      : AOTIModelContainerRunner(library, instances, device, binaries, isSingleThreaded),
        device_(resolveDevice(c10::Device(device).index())) {}

  /// Queued kernels use the model's code and constants, which are about to go.
  ~ModelRunner() override {
    try {
      synchronizeDevice(device_);
    } catch (const std::exception& error) {
      TORCH_WARN("A kernel failed before its model was unloaded: ", error.what());
    }
  }

 private:
  c10::DeviceIndex device_;
};

std::unique_ptr<AOTIModelContainerRunner> makeRunner(
    const std::string& library,
    size_t instances,
    const std::string& device,
    const std::string& binaries,
    bool isSingleThreaded) {
  lazyInit();
  return std::make_unique<ModelRunner>(library, instances, device, binaries, isSingleThreaded);
}

const torch::inductor::RegisterAOTIModelRunner runnerIsRegistered("openreg", makeRunner);

} // namespace
} // namespace openreg

void openregRegister() {
  [[maybe_unused]] static const bool once = [] {
    if (c10::get_privateuse1_backend() != "openreg") { // Otherwise Python has done this.
      c10::register_privateuse1_backend("openreg");
      openreg::registerFallbacks();
    }
    return true;
  }();
}
