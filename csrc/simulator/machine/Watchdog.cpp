#include "simulator/machine/Watchdog.h"

#include <sys/time.h>

#include <array>
#include <csignal>
#include <ctime>
#include <mutex>
#include <utility>

#include "simulator/window/HostMemory.h"

namespace openreg::machine {
namespace {

constexpr int64_t kMillisecondsBetweenChecks = 20;
constexpr int64_t kMillisecondsToFinish = 500;

std::atomic<uint64_t> signalCount{0};

/// The handlers that ours has displaced for one signal, the latest last. There may be several,
/// since a library such as LLVM keeps ours in turn, and puts it back when the signal comes.
struct Displaced {
  std::array<struct sigaction, 8> actions;
  std::atomic<int> count{0};
};

Displaced& displacedFor(int number) {
  static std::array<Displaced, 2> all;
  return all[number == SIGINT ? 0 : 1];
}

/// Steps aside, and has the signal delivered again.
void countSignal(int number) {
  itimerval timer{};
  getitimer(ITIMER_REAL, &timer);
  // An alarm that repeats is a profiler's, and no timeout.
  if (number != SIGALRM || !timerisset(&timer.it_interval)) {
    ++signalCount;
  }
  Displaced& displaced = displacedFor(number);
  const int last = std::max(displaced.count - 1, 0);
  displaced.count = last;
  sigaction(number, &displaced.actions[last], nullptr);
  raise(number);
}

/// `signal.signal` puts Python's handler back, so each launch has to look again.
void countSignals(int number) {
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  struct sigaction current{};
  sigaction(number, nullptr, &current);
  const auto handler = current.sa_handler;
  if (handler == SIG_DFL || handler == SIG_IGN || handler == countSignal) {
    return;
  }
  Displaced& displaced = displacedFor(number);
  int position = 0;
  while (position < displaced.count && displaced.actions[position].sa_handler != handler) {
    ++position;
  }
  if (std::cmp_less(position, displaced.actions.size())) {
    displaced.actions[position] = current;
    displaced.count = position + 1;
    struct sigaction ours{};
    ours.sa_handler = countSignal;
    ours.sa_flags = current.sa_flags & (SA_ONSTACK | SA_RESTART);
    sigaction(number, &ours, nullptr);
  }
}

int64_t coarseMilliseconds() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  return (now.tv_sec * 1000) + (now.tv_nsec / 1'000'000);
}

} // namespace

Watchdog::Watchdog()
    : signalsAtStart_(signalCount), nextCheck_(coarseMilliseconds() + kMillisecondsBetweenChecks) {
  countSignals(SIGINT);
  countSignals(SIGALRM);
}

void Watchdog::check() {
  const int64_t now = coarseMilliseconds();
  if (now < nextCheck_.load(std::memory_order_relaxed)) {
    return;
  }
  if (deadline_ == 0 && signalCount != signalsAtStart_) {
    deadline_ = now + kMillisecondsToFinish;
  }
  if (deadline_ != 0 && now >= deadline_) {
    throw Interrupted();
  }
  requireHostMemory(0);
  nextCheck_ = now + kMillisecondsBetweenChecks;
}

} // namespace openreg::machine
