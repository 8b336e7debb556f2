#include "integrations/testing/LaunchLog.h"

#include <mutex>
#include <optional>

#include "runtime/handlers/LaunchHandler.h"

namespace openreg::testing {
namespace {

std::mutex mutex;
std::optional<std::vector<LaunchRecord>> records;
bool isSkipping = false;

struct Recorder final : LaunchHandler {
  Recorder() : LaunchHandler(Tier::Watch) {}

  void onLaunch(Task& task, Next next) override {
    const Launch& what = task.what;
    std::unique_lock lock(mutex);
    if (records) { // Another thread may have stopped the log since this one saw the handler.
      records->emplace_back(what.op, what.kind, task.stream, what.reads.size(), what.writes.size());
    }
    const bool runs = !isSkipping || what.kind == LaunchKind::Fallback;
    lock.unlock();
    if (runs) {
      next();
    }
  }
};

LaunchHandler& recorder() {
  static auto& instance = *new Recorder();
  return instance;
}

} // namespace

void startLaunchLog(bool skip) {
  const std::scoped_lock lock(mutex);
  TORCH_CHECK(!records, "Launches are being recorded already");
  records.emplace();
  isSkipping = skip;
  launchHandlers.attach(recorder());
}

std::vector<LaunchRecord> stopLaunchLog() {
  const std::scoped_lock lock(mutex);
  launchHandlers.detach(recorder());
  return std::exchange(records, std::nullopt).value_or(std::vector<LaunchRecord>());
}

} // namespace openreg::testing
