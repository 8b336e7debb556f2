#include "runtime/AutogradThreads.h"

#include <ATen/ops/empty.h>
#include <torch/csrc/autograd/autograd.h>
#include <torch/csrc/autograd/engine.h>

#include <chrono>
#include <future>
#include <mutex>
#include <thread>

#include "runtime/Device.h"

namespace openreg {
namespace {

using torch::autograd::Engine;

struct EngineQueues : Engine {
  /// The engine leaves these to its subclasses.
  static constexpr auto kMember = &EngineQueues::device_ready_queues_;
};

} // namespace

void startAutogradThreads() {
  Engine& engine = Engine::get_default_engine();
  engine.initialize_device_threads_pool();
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  auto& queues = engine.*EngineQueues::kMember;
  for (auto index = static_cast<int>(queues.size()); index < deviceCount(); ++index) {
    auto queue = std::make_shared<torch::autograd::ReadyQueue>();
    std::thread(&Engine::thread_init, &engine, index, queue, /*should_increment=*/true).detach();
    queues.push_back(std::move(queue));
  }
}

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
