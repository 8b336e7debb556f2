/// Takes the place of <ATen/cuda/CUDAGeneratorImpl.h>.
#pragma once

#include <ATen/Context.h>
#include <ATen/core/Generator.h>
#include <ATen/core/TensorBase.h>
#include <ATen/cuda/PhiloxCudaState.h>

namespace at {

/// Extensions cast openreg's generators to this, so it has no state and nothing virtual of its own.
struct CUDAGeneratorImpl : c10::GeneratorImpl {
  CUDAGeneratorImpl() = delete;

  static c10::DeviceType device_type() {
    return c10::kCUDA;
  }

  std::pair<uint64_t, uint64_t> philox_engine_inputs(uint64_t increment);

  PhiloxCudaState philox_cuda_state(uint64_t increment) {
    const auto [seed, offset] = philox_engine_inputs(increment);
    return {seed, offset};
  }
  uint64_t philox_offset_per_thread() const {
    return get_offset();
  }
  void set_philox_offset_per_thread(uint64_t offset) {
    set_offset(offset);
  }
};

namespace cuda::detail {

const Generator& getDefaultCUDAGenerator(DeviceIndex device = -1);
Generator createCUDAGenerator(DeviceIndex device = -1);

} // namespace cuda::detail
} // namespace at
