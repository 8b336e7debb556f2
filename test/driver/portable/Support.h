// What the tests share. Catch2's macros are not thread-safe, so kernels and other threads leave
// their findings in variables, or use `must`.
#pragma once

#include <openreg.h>

#if OPENREG_CATCH_VERSION >= 3
#include <catch2/catch_test_macros.hpp>
#else
#include <catch2/catch.hpp>
#endif

#include <atomic>
#include <functional>
#include <latch>
#include <string>
#include <string_view>
#include <thread>

template <>
struct Catch::StringMaker<orError_t> {
  static std::string convert(orError_t error) {
    return orGetErrorName(error);
  }
};

namespace openreg::test {

constexpr size_t kMiB = size_t{1} << 20;
constexpr int kThreads = 8;
constexpr unsigned kBothWays[] = {orLaunchDefault, orLaunchDeferred};

size_t page_size();
size_t thread_count();

/// The size that a /proc file gives for `key`, such as "VmSize:", in bytes.
size_t proc_size(const char* path, std::string_view key);

/// Aborts unless `condition` holds or `result` is `orSuccess`. For use outside the test's thread.
void must(bool condition);
void must(orError_t result);

bool detail_has(std::string_view text);

/// The fixture: an initialized driver, idle and with no failure left when a test begins.
struct Ready {
  Ready();
  ~Ready();
};

int last_device();

/// Warns, if there is only one, that the test is skipped.
bool has_two_devices();

/// These are never released.
orStream_t new_stream(int device = 0);
char* new_device_memory(size_t size, int device = 0);
char* new_pinned_memory(size_t size);

/// Of the current device.
size_t free_bytes();

orPointerAttributes describe(const void* pointer);
std::string read_text(const void* device_pointer, size_t size);

class ScopedEvent {
 public:
  explicit ScopedEvent(int device = 0, unsigned flags = orEventDefault);
  ~ScopedEvent();
  ScopedEvent(const ScopedEvent&) = delete;
  ScopedEvent& operator=(const ScopedEvent&) = delete;

  // NOLINTNEXTLINE(google-explicit-constructor): tests pass it straight to the driver.
  operator orEvent_t() const {
    return event_;
  }

 private:
  orEvent_t event_ = nullptr;
};

void launch(orStream_t stream, std::function<void()> kernel, unsigned flags = orLaunchDefault);

/// Holds up a stream, with a kernel that returns only once the gate is open.
class Gate {
 public:
  explicit Gate(orStream_t stream);

  /// Opens the gate and waits for the kernel, so that a failed test does not hang.
  ~Gate();

  void wait_until_entered();
  void open();

 private:
  std::latch entered_{1};
  std::latch opened_{1};
  std::latch left_{1};
  bool is_open_ = false;
};

/// Makes a call on another thread. The constructor returns once that call has either blocked or
/// returned, so a test can tell which without guessing at a delay.
class BackgroundCall {
 public:
  explicit BackgroundCall(std::function<orError_t()> call);

  bool is_blocked() const {
    return !returned_;
  }

  /// Waits for the call to return.
  orError_t result();

 private:
  std::atomic<int> thread_id_{0};
  std::atomic<bool> returned_{false};
  orError_t result_ = orSuccess;
  std::jthread thread_;
};

/// Runs `body(index)` on `kThreads` threads at once, and waits for them.
void on_all_threads(const std::function<void(int)>& body);

/// Runs `body` in a forked child. Gives 0 if it returned, or else the signal that killed it.
int run_in_child(const std::function<void()>& body);

} // namespace openreg::test
