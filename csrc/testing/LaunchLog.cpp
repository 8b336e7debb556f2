#include "testing/LaunchLog.h"

#include <mutex>
#include <optional>

namespace openreg::testing {
namespace {

std::mutex mutex;
std::optional<std::vector<LaunchRecord>> records;

void observe(const Launch& what, const Stream& stream) {
  const std::scoped_lock lock(mutex);
  if (records) { // Another thread may have stopped the log since this one saw the observer.
    records->emplace_back(what.op, what.kind, stream, what.reads.size(), what.writes.size());
  }
}

} // namespace

void startLaunchLog() {
  const std::scoped_lock lock(mutex);
  TORCH_CHECK(!records, "Launches are being recorded already");
  records.emplace();
  setLaunchObserver(observe);
}

std::vector<LaunchRecord> stopLaunchLog() {
  const std::scoped_lock lock(mutex);
  setLaunchObserver(nullptr);
  return std::exchange(records, std::nullopt).value_or(std::vector<LaunchRecord>());
}

} // namespace openreg::testing
