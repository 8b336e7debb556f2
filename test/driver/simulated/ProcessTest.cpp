// The driver and its process: fork, exit and resource limits.
#include <pthread.h>
#include <sys/resource.h>

#include <csignal>
#include <cstdlib>

#include "Simulator.h"

using namespace openreg::test;

namespace {

/// Sets a soft limit and returns the old one.
rlim_t set_limit(int resource, rlim_t value) {
  rlimit limit{};
  must(getrlimit(resource, &limit) == 0);
  const rlim_t previous = limit.rlim_cur;
  limit.rlim_cur = value;
  must(setrlimit(resource, &limit) == 0);
  return previous;
}

size_t address_space_in_use() {
  return proc_size("/proc/self/status", "VmSize:");
}

} // namespace

TEST_CASE_METHOD(
    TwoDevices, "a forked child is refused the calls beyond the required", "[process]") {
  orStream_t stream = new_stream();
  char* device = new_device_memory(1);
  Gate gate(stream); // The child inherits a busy stream, but not its worker.
  gate.wait_until_entered();

  const auto call_everything = [&] {
    void* pointer = nullptr;
    orWindow window{};
    orIpcMemHandle handle{};
    orModule_t module = nullptr;
    orFunction_t function = nullptr;
    for (const orError_t result : {
             orIpcGetMemHandle(&handle, device, 1),
             orIpcQuery(device, 1),
             orIpcOpenMemHandle(&pointer, handle),
             orIpcCloseMemHandle(device),
             orModuleLoad(&module, OPENREG_TEST_MODULE),
             orModuleGetFunction(&function, module, "count_visits"),
             orLaunchFunction(stream, function, {1, 1, 1}, nullptr, 0),
             orModuleUnload(module),
             orGetWindow(&window),
             orShutdown(),
         }) {
      must(result == orErrorForked);
    }
  };
  CHECK(run_in_child(call_everything) == 0);
}

TEST_CASE_METHOD(TwoDevices, "a forked child cannot change its parent's memory", "[process]") {
  char* view = in_window(new_device_memory(1));
  char* pinned = new_pinned_memory(1);
  *view = 'p';
  *pinned = 'p';
  CHECK(run_in_child([&] { *view = 'c'; }) == SIGSEGV);
  CHECK(run_in_child([&] { ++*pinned; }) == 0);
  CHECK(*view == 'p');
  CHECK(*pinned == 'p');
}

TEST_CASE("a child forked after orShutdown may have devices of its own", "[process]") {
  must(init(1, kCapacity));
  must(orShutdown());
  CHECK(run_in_child([] { const TwoDevices devices; }) == 0);
}

TEST_CASE("orInit names the limit in its way, and can be tried again", "[process]") {
  const auto try_under = [](int resource, rlim_t limit, orError_t expected, const char* hint) {
    return run_in_child([&] {
      const rlim_t previous = set_limit(resource, limit);
      const orError_t result = init(2, 1024 * kMiB);
      set_limit(resource, previous);
      must(result == expected && detail_has(hint));
      const bool advises =
          std::string_view(orGetErrorDetail())
              .ends_with(". Lower OPENREG_MEMORY or OPENREG_DEVICE_COUNT, or raise the limit.");
      must(advises == (expected == orErrorAddressSpace));
      must(init(2, 1024 * kMiB));
    });
  };
  const size_t room_for_one_range = address_space_in_use() + 3072 * kMiB;
  CHECK(try_under(RLIMIT_AS, room_for_one_range, orErrorAddressSpace, "ulimit -v") == 0);
  CHECK(try_under(RLIMIT_FSIZE, kMiB, orErrorAddressSpace, "ulimit -f") == 0);
#ifndef OPENREG_SANITIZED // Sanitizers need file descriptors of their own.
  CHECK(try_under(RLIMIT_NOFILE, 0, orErrorOperatingSystem, "memory file") == 0);
#endif
}

TEST_CASE("tight limits still allow the whole capacity", "[process]") {
  const auto fill_under = [](int resource, rlim_t limit) {
    return run_in_child([&] {
      set_limit(resource, limit);
      must(init(2, 1024 * kMiB));
      for (const int device : {0, 1}) {
        in_window(new_device_memory(1024 * kMiB, device))[1024 * kMiB - 1] = 1;
      }
    });
  };
  CHECK(fill_under(RLIMIT_AS, address_space_in_use() + 5120 * kMiB) == 0);
  CHECK(fill_under(RLIMIT_FSIZE, 2048 * kMiB) == 0);
}

#ifndef OPENREG_SANITIZED // Sanitizers manage threads themselves.
TEST_CASE("a launch fails cleanly when the host refuses a thread", "[process]") {
  const auto body = [] {
    must(init(1, kCapacity));
    orStream_t stream = new_stream();
    int runs = 0;
    const auto count = [](void* counter) { ++*static_cast<int*>(counter); };

    // Ask for a stack that no limit allows and no earlier thread has left behind.
    pthread_attr_t usual;
    pthread_attr_t absurd;
    must(pthread_getattr_default_np(&usual) == 0 && pthread_attr_init(&absurd) == 0);
    must(pthread_attr_setstacksize(&absurd, size_t{1} << 60) == 0);
    must(pthread_setattr_default_np(&absurd) == 0);
    must(orLaunchKernel(stream, count, &runs, orLaunchDeferred) == orErrorOperatingSystem);
    must(orStreamQuery(stream));

    must(pthread_setattr_default_np(&usual) == 0);
    must(orLaunchKernel(stream, count, &runs, orLaunchDeferred));
    must(orStreamSynchronize(stream));
    must(runs == 1);
  };
  CHECK(run_in_child(body) == 0);
}

TEST_CASE("process exit does not wait for queued work", "[process]") {
  const auto body = [] {
    must(init(1, kCapacity));
    Gate gate(new_stream());
    gate.wait_until_entered();
    std::exit(0); // Runs static destructors, but never opens the gate.
  };
  CHECK(run_in_child(body) == 0);
}
#endif
