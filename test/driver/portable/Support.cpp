#include "Support.h"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <memory>
#include <utility>
#include <vector>

namespace openreg::test {
namespace {

/// The word that follows `key` in a /proc file; empty if there is none.
std::string proc_field(const std::string& path, std::string_view key) {
  std::ifstream file(path);
  std::string word;
  while (file >> word) {
    if (word == key && file >> word) {
      return word;
    }
  }
  return {};
}

void on_device(int device, const std::function<orError_t()>& call) {
  int previous = 0;
  must(orGetDevice(&previous));
  must(orSetDevice(device));
  must(call());
  must(orSetDevice(previous));
}

} // namespace

size_t page_size() {
  return static_cast<size_t>(sysconf(_SC_PAGESIZE));
}

size_t thread_count() {
  return std::stoul(proc_field("/proc/self/status", "Threads:"));
}

size_t proc_size(const char* path, std::string_view key) {
  return std::stoul(proc_field(path, key)) * 1024;
}

void must(bool condition) {
  if (!condition) {
    std::fprintf(stderr, "a condition failed; latest error detail: %s\n", orGetErrorDetail());
    std::abort();
  }
}

void must(orError_t result) {
  if (result != orSuccess) {
    std::fprintf(stderr, "unexpected %s: %s\n", orGetErrorName(result), orGetErrorDetail());
    std::abort();
  }
}

bool detail_has(std::string_view text) {
  return std::string_view(orGetErrorDetail()).find(text) != std::string_view::npos;
}

Ready::Ready() {
  const orError_t result = orInit();
  must(result == orErrorAlreadyInitialized ? orSuccess : result);
}

Ready::~Ready() {
  for (int device = last_device(); device >= 0; --device) {
    must(orSetDevice(device));
    const orError_t result = orDeviceSynchronize();
    must(result == orErrorLaunchFailure ? orSuccess : result);
  }
}

int last_device() {
  int count = 0;
  must(orGetDeviceCount(&count));
  return count - 1;
}

bool has_two_devices() {
  if (last_device() == 0) {
    WARN("Skipped: the test needs two devices.");
  }
  return last_device() > 0;
}

orStream_t new_stream(int device) {
  orStream_t stream = nullptr;
  on_device(device, [&] { return orStreamCreate(&stream, 0); });
  return stream;
}

char* new_device_memory(size_t size, int device) {
  void* pointer = nullptr;
  on_device(device, [&] { return orMalloc(&pointer, size); });
  return static_cast<char*>(pointer);
}

char* new_pinned_memory(size_t size) {
  void* pointer = nullptr;
  must(orMallocHost(&pointer, size));
  return static_cast<char*>(pointer);
}

size_t free_bytes() {
  size_t free = 0;
  size_t total = 0;
  must(orMemGetInfo(&free, &total));
  return free;
}

orPointerAttributes describe(const void* pointer) {
  orPointerAttributes attributes{};
  must(orPointerGetAttributes(&attributes, pointer));
  return attributes;
}

std::string read_text(const void* device_pointer, size_t size) {
  std::string text(size, '\0');
  must(orMemcpy(text.data(), device_pointer, size));
  return text;
}

ScopedEvent::ScopedEvent(int device, unsigned flags) {
  on_device(device, [&] { return orEventCreate(&event_, flags); });
}

ScopedEvent::~ScopedEvent() {
  must(orEventDestroy(event_));
}

void launch(orStream_t stream, std::function<void()> kernel, unsigned flags) {
  using Kernel = std::function<void()>;
  const auto run_once = [](void* args) {
    const std::unique_ptr<Kernel> owned(static_cast<Kernel*>(args));
    (*owned)();
  };
  must(orLaunchKernel(stream, run_once, new Kernel(std::move(kernel)), flags));
}

Gate::Gate(orStream_t stream) {
  const auto kernel = [this] {
    entered_.count_down();
    opened_.wait();
    left_.count_down();
  };
  launch(stream, kernel, orLaunchDeferred);
}

Gate::~Gate() {
  open();
  left_.wait();
}

void Gate::wait_until_entered() {
  entered_.wait();
}

void Gate::open() {
  if (!std::exchange(is_open_, true)) {
    opened_.count_down();
  }
}

BackgroundCall::BackgroundCall(std::function<orError_t()> call)
    : thread_([this, call = std::move(call)] {
        thread_id_ = gettid();
        result_ = call();
        returned_ = true;
      }) {
  while (thread_id_ == 0) {
    std::this_thread::yield();
  }
  // A thread also sleeps briefly on a contended lock, so one look is not enough.
  const std::string status = "/proc/self/task/" + std::to_string(thread_id_) + "/status";
  for (int asleep = 0; asleep < 50 && !returned_;) {
    asleep = proc_field(status, "State:") == "S" ? asleep + 1 : 0;
    std::this_thread::yield();
  }
}

orError_t BackgroundCall::result() {
  thread_.join();
  return result_;
}

void on_all_threads(const std::function<void(int)>& body) {
  std::latch ready{kThreads};
  std::vector<std::jthread> threads;
  threads.reserve(kThreads);
  for (int index = 0; index < kThreads; ++index) {
    threads.emplace_back([&, index] {
      ready.arrive_and_wait();
      body(index);
    });
  }
}

int run_in_child(const std::function<void()>& body) {
  std::fflush(nullptr);
  const pid_t child = fork();
  must(child >= 0);
  if (child == 0) {
    // Die quietly: without a report from Catch2 or a memory checker, and without a core dump.
    std::signal(SIGSEGV, SIG_DFL);
    std::signal(SIGABRT, SIG_DFL);
    prctl(PR_SET_DUMPABLE, 0);
    alarm(30); // Turns a deadlock into a failure.
    body();
    _exit(0);
  }
  int status = 0;
  must(waitpid(child, &status, 0) == child);
  return WIFSIGNALED(status) ? WTERMSIG(status) : -WEXITSTATUS(status);
}

} // namespace openreg::test
