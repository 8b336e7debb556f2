#include "simulator/window/Faults.h"

#include <ucontext.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <csignal>
#include <cstdio>
#include <mutex>

#include "runtime/Device.h"
#include "runtime/allocator/Caches.h"
#include "simulator/window/Mapping.h"

namespace openreg {
namespace {

/// The handlers that ours has displaced, oldest first. One of them may hand a fault back to what it
/// displaced, which is ours, so each nested call goes one further down.
std::array<struct sigaction, 16> displaced;
std::atomic<size_t> displacedCount{0};
thread_local size_t depth = 0;

/// `faulthandler`, if it comes first, raises the signal again, which drops the address. The kernel
/// still reports the thread's last fault among the registers.
const char* addressOf(const siginfo_t& info, [[maybe_unused]] const ucontext_t& context) {
  if (info.si_code > 0) {
    return static_cast<const char*>(info.si_addr);
  }
  // NOLINTBEGIN(performance-no-int-to-ptr)
#if defined(__x86_64__)
  return reinterpret_cast<const char*>(context.uc_mcontext.gregs[REG_CR2]);
#elif defined(__aarch64__)
  return reinterpret_cast<const char*>(context.uc_mcontext.fault_address);
#else
  return nullptr;
#endif
  // NOLINTEND(performance-no-int-to-ptr)
}

/// Not async-signal-safe, and need not be: the thread was reading a tensor, not holding our locks.
/// An alarm ends the process if another thread never yields the interpreter.
void explain(const char* address) {
  static std::atomic_flag explained;
  if (explained.test_and_set()) {
    return;
  }
  std::signal(SIGALRM, [](int /*signal*/) {
    std::signal(SIGSEGV, SIG_DFL);
    std::raise(SIGSEGV);
  });
  alarm(10);
  orPointerAttributes attributes{.device = -1};
  orPointerGetAttributes(&attributes, address);
  dprintf(STDERR_FILENO, "openreg: host code accessed the device pointer %p", address);
  if (attributes.device >= 0) {
    dprintf(STDERR_FILENO, " on openreg:%d", attributes.device);
  }
  std::optional<Block> live;
  if (isInitialized()) {
    caches().forEachBlock([&](const Block& block) {
      if (!block.free && !block.retiring && address >= block.pointer &&
          address < block.pointer + block.size) {
        live = block;
      }
    });
  }
  if (live) {
    dprintf(
        STDERR_FILENO, ", %td bytes into an allocation of %zu bytes at %p.\n",
        address - live->pointer, size_t{live->requested}, static_cast<void*>(live->pointer));
  } else {
    dprintf(STDERR_FILENO, ", which is in no live allocation.\n");
  }
  dprintf(STDERR_FILENO, "Only kernels can use device memory. Copy it with tensor.cpu() first.\n");
  printProgramStack();
  alarm(0);
}

void passOn(int signal, siginfo_t* info, void* context) {
  const struct sigaction* next =
      depth < displacedCount ? &displaced[displacedCount - 1 - depth] : nullptr;
  if (next == nullptr || next->sa_handler == SIG_DFL || next->sa_handler == SIG_IGN) {
    std::signal(signal, SIG_DFL);
    std::raise(signal);
    return;
  }
  ++depth;
  if ((next->sa_flags & SA_SIGINFO) != 0) {
    next->sa_sigaction(signal, info, context);
  } else {
    next->sa_handler(signal);
  }
  --depth;
}

void onFault(int signal, siginfo_t* info, void* context) {
  const char* address = addressOf(*info, *static_cast<ucontext_t*>(context));
  const FaultResolver resolver = faultResolver;
  if (info->si_code == SEGV_ACCERR && resolver != nullptr && resolver(address)) {
    return;
  }
  if (address != nullptr && inWindow(toWindow(address))) {
    explain(address);
  }
  passOn(signal, info, context);
}

} // namespace

void installFaultHandler() {
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  struct sigaction current{};
  sigaction(SIGSEGV, nullptr, &current);
  if (current.sa_sigaction == onFault) {
    return;
  }
  if (displacedCount == 0 || displaced[displacedCount - 1].sa_handler != current.sa_handler) {
    const size_t slot = std::min<size_t>(displacedCount, displaced.size() - 1);
    displaced[slot] = current;
    displacedCount = slot + 1;
  }
  struct sigaction ours{};
  ours.sa_sigaction = onFault;
  // On the alternate stack, if there is one, so that a stack overflow still reaches its handler.
  ours.sa_flags = SA_SIGINFO | SA_ONSTACK | SA_NODEFER;
  sigaction(SIGSEGV, &ours, nullptr);
}

} // namespace openreg
