#include "integrations/testing/LaunchLog.h"

#include <mutex>
#include <optional>

namespace openreg::testing {
namespace {

std::mutex mutex;
std::optional<std::vector<LaunchRecord>> records;

struct Recorder final : Observer {
  void onLaunch(const Launch& what, const Stream& stream) override {
    const std::scoped_lock lock(mutex);
    if (records) { // Another thread may have stopped the log since this one saw the observer.
      records->emplace_back(what.op, what.kind, stream, what.reads.size(), what.writes.size());
    }
  }
};

Observer& recorder() {
  static auto& instance = *new Recorder();
  return instance;
}

} // namespace

void startLaunchLog() {
  const std::scoped_lock lock(mutex);
  TORCH_CHECK(!records, "Launches are being recorded already");
  records.emplace();
  attach(recorder());
}

std::vector<LaunchRecord> stopLaunchLog() {
  const std::scoped_lock lock(mutex);
  detach(recorder());
  return std::exchange(records, std::nullopt).value_or(std::vector<LaunchRecord>());
}

} // namespace openreg::testing
