#include "integrations/distributed/Communicator.h"

#include <algorithm>
#include <set>

#include "runtime/Device.h"
#include "runtime/Launch.h"
#include "runtime/handlers/CaptureHandler.h"

namespace openreg::distributed {
namespace {

/// For calls that nothing has waited for, when their group or the process ends.
constexpr std::chrono::seconds kGrace(3);

struct LiveGroups {
  std::mutex mutex;
  std::set<Communicator*> all;
};

LiveGroups& liveGroups() {
  static auto& groups = *new LiveGroups();
  return groups;
}

/// A call as its kernel holds it.
struct CallKernel {
  std::shared_ptr<Transport> transport;
  std::shared_ptr<Outcome> outcome;
  std::string where;
  Route route;
  Signature signature;
  std::vector<DeviceBuffer> reads;
  std::vector<DeviceBuffer> writes;
  std::function<void(const Step&)> algorithm;
  bool strict;
  Timeout timeout;

  void operator()() const {
    outcome->finish(attempt());
  }

  std::optional<std::string> attempt() const {
    try {
      if (const auto earlier = transport->failure()) {
        return explain("the group had failed before. " + *earlier);
      }
      meet(*transport, route, signature, strict, timeout);
      withHostTensors(reads, writes, [&](const Tensors& hostReads, const Tensors& hostWrites) {
        algorithm({*transport, hostReads, hostWrites, timeout});
      });
      return std::nullopt;
    } catch (const CallMismatch& error) {
      return explain(error.what());
    } catch (const c10::Error& error) {
      return giveUp(error.what_without_backtrace());
    } catch (const std::exception& error) {
      return giveUp(error.what());
    }
  }

  /// The ranks are now out of step. Hanging up spares the others their timeouts.
  std::string giveUp(const char* reason) const {
    if (const auto earlier = transport->failure()) {
      return explain("the group failed meanwhile. " + *earlier);
    }
    std::string message = explain(reason);
    transport->abort(message);
    return message;
  }

  std::string explain(const std::string& reason) const {
    return c10::str("occl: ", signature.text, " failed on ", where, ": ", reason);
  }
};

std::vector<const at::TensorBase*> addressesOf(const Tensors& tensors) {
  std::vector<const at::TensorBase*> addresses;
  addresses.reserve(tensors.size());
  for (const at::Tensor& tensor : tensors) {
    addresses.push_back(&tensor);
  }
  return addresses;
}

} // namespace

Communicator::Communicator(c10::intrusive_ptr<c10d::Backend> gloo, std::string name)
    : transport_(std::make_shared<Transport>(std::move(gloo))), name_(std::move(name)) {
  const std::scoped_lock lock(liveGroups().mutex);
  liveGroups().all.insert(this);
}

Communicator::~Communicator() {
  {
    const std::scoped_lock lock(liveGroups().mutex);
    liveGroups().all.erase(this);
  }
  finish(Patience::ForAwaited);
  transport_->release();
}

c10::intrusive_ptr<c10d::Work> Communicator::run(
    std::vector<Call> calls, bool async, Timeout timeout) {
  if (const auto failure = transport_->failure()) {
    C10_THROW_ERROR(
        DistBackendError, c10::str("occl: ", name_, " can no longer be used. ", *failure));
  }
  const bool strict = launchHandlers.ask(&LaunchHandler::isStrict) ||
      c10d::debug_level() == c10d::DebugLevel::Detail;
  std::vector<Launched> launched;
  Tensors results;
  for (const Call& call : calls) {
    launched.push_back(
        launchCall(call, !async, strict, call.timeout > Timeout(0) ? call.timeout : timeout));
    results.insert(results.end(), call.results.begin(), call.results.end());
  }
  auto work = c10::make_intrusive<Work>(
      transport_->rank(), calls.size() == 1 ? calls[0].type : c10d::OpType::COALESCED,
      std::move(launched), std::move(results));
  if (async) {
    return work;
  }
  if (strict) {
    work->throwIfFails(); // So that the traceback shows the call.
  }
  work->wait();
  return nullptr;
}

Launched Communicator::launchCall(const Call& call, bool awaited, bool strict, Timeout timeout) {
  const Stream origin = currentStream(call.device);
  captureHandlers.notify(
      &CaptureHandler::beforeHostCall, call.op, origin); // It is matched with its peers' at once.
  std::unique_lock lock(mutex_);
  const Stream stream = streams_[{call.route.kind, call.route.peer}].on(origin.deviceIndex());
  lastDevice_ = origin.deviceIndex();
  std::string where = c10::str("rank ", transport_->rank(), " of ", name_);
  if (call.route.kind == Route::Kind::Group) {
    where += c10::str(", in its collective number ", ++collectiveCount_);
  }
  lock.unlock(); // A handler may need the GIL.

  auto outcome = std::make_shared<Outcome>(origin, awaited);
  CallKernel kernel{
      transport_,
      outcome,
      std::move(where),
      call.route,
      call.signature,
      buffersToRead(call.reads),
      buffersToWrite(call.writes),
      call.algorithm,
      strict,
      timeout};
  stream.wait(origin);
  submit(
      {.what = {call.op, addressesOf(call.reads), addressesOf(call.writes), LaunchKind::Collective},
       .stream = stream,
       .kernel = makeKernel(std::move(kernel)),
       .isDeferred = true});
  Launched launched{stream, c10::Event(kOpenReg), outcome, call.reads};
  launched.done.record(stream);
  launched.inUse.insert(launched.inUse.end(), call.writes.begin(), call.writes.end());

  lock.lock();
  std::erase_if(pending_, [](const auto& each) { return each->isFinished(); });
  pending_.push_back(std::move(outcome));
  return launched;
}

std::vector<std::shared_ptr<Outcome>> Communicator::pendingCalls() const {
  const std::scoped_lock lock(mutex_);
  // A forked child has none of the threads that would end them.
  return isInitialized() ? pending_ : decltype(pending_)();
}

void Communicator::waitOrAbort(Patience patience) {
  const auto pending = pendingCalls();
  for (const auto& outcome : pending) {
    if (patience == Patience::ForAll || (patience != Patience::None && outcome->isAwaited())) {
      outcome->wait(); // Its own timeout ends it.
    }
  }
  const Outcome::Deadline deadline = std::chrono::steady_clock::now() + kGrace;
  if (!std::ranges::all_of(pending, [&](const auto& each) { return each->waitUntil(deadline); })) {
    abort("It was closed while a call was still pending.");
  }
}

void Communicator::drain() const {
  for (const auto& outcome : pendingCalls()) {
    outcome->wait();
  }
}

void Communicator::finish(Patience patience) {
  waitOrAbort(patience);
  drain();
}

void Communicator::finishAll(Patience patience) {
  const std::scoped_lock lock(liveGroups().mutex);
  // One group's call may be queued behind another's, and cannot end before that is aborted.
  for (Communicator* group : liveGroups().all) {
    group->waitOrAbort(patience);
  }
  for (const Communicator* group : liveGroups().all) {
    group->drain();
  }
}

void Communicator::abort(const std::string& reason) {
  transport_->abort(reason);
}

bool Communicator::hasFailed() const {
  return transport_->failure().has_value();
}

c10::DeviceIndex Communicator::lastDevice() const {
  const std::scoped_lock lock(mutex_);
  return lastDevice_;
}

uint64_t Communicator::collectiveCount() const {
  const std::scoped_lock lock(mutex_);
  return collectiveCount_;
}

} // namespace openreg::distributed
