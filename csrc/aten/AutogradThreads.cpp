#include "aten/AutogradThreads.h"

#include <ATen/ops/empty.h>
#include <torch/csrc/autograd/autograd.h>

#include <chrono>
#include <future>
#include <thread>

#include "runtime/Device.h"

namespace openreg {

/// A thread takes up a new pass only after dropping the last. This one holds no Python object,
/// since it starts from a fresh thread, and needs no memory.
void settleAutogradThreads() {
  std::packaged_task<void()> passes([] {
    for (c10::DeviceIndex index = 0; index < deviceCount(); ++index) {
      const at::Tensor gradient = at::empty({0}, c10::Device(kOpenReg, index));
      const at::Tensor leaf = gradient.detach().requires_grad_();
      torch::autograd::grad({leaf.view({0})}, {leaf}, {gradient});
    }
  });
  // It fails only where no backward pass can have run, so the result is not read. A daemon thread
  // may be stuck in a pass of its own, which must not hold up the exit.
  const std::future<void> done = passes.get_future();
  std::thread(std::move(passes)).detach();
  done.wait_for(std::chrono::seconds(5));
}

} // namespace openreg
