#include "integrations/distributed/Outcome.h"

#include "runtime/Error.h"
#include "runtime/Launch.h"

namespace openreg::distributed {
namespace {

/// Goes straight to the driver, since a kernel calls this, and handlers expect the program's
/// threads. `message` is freed by the stream.
void failStream(const Stream& stream, const std::string& message) {
  const auto trap = [](void* text) {
    orTrap(std::unique_ptr<std::string>(static_cast<std::string*>(text))->c_str());
  };
  check(orLaunchKernel(stream.handle(), trap, new std::string(message), orLaunchDefault));
}

} // namespace

void Outcome::finish(std::optional<std::string> error) {
  const std::scoped_lock lock(mutex_);
  error_ = std::move(error);
  finished_ = true;
  changed_.notify_all();
  if (error_ && !awaited_) {
    reportedOnOrigin_ = true;
    failStream(origin_, *error_);
  }
}

void Outcome::markAwaited() {
  const std::scoped_lock lock(mutex_);
  awaited_ = true;
}

bool Outcome::isAwaited() const {
  const std::scoped_lock lock(mutex_);
  return awaited_;
}

void Outcome::reportOn(const Stream& stream) {
  {
    const std::scoped_lock lock(mutex_);
    awaited_ = true;
    if (finished_ && (!error_ || (reportedOnOrigin_ && stream == origin_))) {
      return;
    }
  }
  launch({.op = "occl::wait"}, stream, [self = shared_from_this()] {
    if (const auto error = self->error()) {
      throw std::runtime_error(*error);
    }
  });
}

bool Outcome::waitUntil(Deadline deadline) const {
  std::unique_lock lock(mutex_);
  return changed_.wait_until(lock, deadline, [this] { return finished_; });
}

void Outcome::wait() const {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [this] { return finished_; });
}

bool Outcome::isFinished() const {
  const std::scoped_lock lock(mutex_);
  return finished_;
}

std::optional<std::string> Outcome::error() const {
  const std::scoped_lock lock(mutex_);
  return error_;
}

} // namespace openreg::distributed
