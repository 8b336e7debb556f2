#include "integrations/distributed/Work.h"

#include <c10/core/StreamGuard.h>
#include <torch/csrc/autograd/engine.h>
#include <torch/csrc/distributed/c10d/ProcessGroup.hpp>

#include <algorithm>

#include "runtime/Device.h"
#include "runtime/allocator/Allocator.h"

namespace openreg::distributed {

Work::Work(int rank, c10d::OpType type, std::vector<Launched> calls, Tensors results)
    : c10d::Work(rank, type), calls_(std::move(calls)), results_(std::move(results)) {
  // Later, the future would also wait for what has joined the stream since. A batch puts it off
  // all the same, because its future makes one of its streams wait for the others.
  const auto onFirstStream = [&](const Launched& call) { return call.stream == calls_[0].stream; };
  if (std::ranges::all_of(calls_, onFirstStream)) {
    makeFuture();
  }
}

Work::~Work() {
  if (!isInitialized()) {
    return;
  }
  for (const Launched& call : calls_) {
    for (const at::Tensor& tensor : call.inUse) {
      deviceAllocator().recordStream(tensor.storage().data_ptr(), call.stream);
    }
  }
}

bool Work::wait(std::chrono::milliseconds timeout) {
  if (timeout != kNoTimeout) {
    const Outcome::Deadline deadline = std::chrono::steady_clock::now() + timeout;
    for (const Launched& call : calls_) {
      TORCH_CHECK_WITH(
          DistBackendError, call.outcome->waitUntil(deadline), "occl: rank ", rank_,
          " timed out after waiting ", timeout.count(), " ms for ", c10d::opTypeToString(opType_));
    }
  }
  if (timeout != kNoTimeout || opType_ == c10d::OpType::BARRIER) {
    throwIfFails();
    for (const Launched& call : calls_) {
      call.done.synchronize();
    }
  }
  synchronize();
  return true;
}

void Work::synchronize() {
  for (Launched& call : calls_) {
    const Stream current = currentStream(call.stream.deviceIndex());
    call.done.block(current);
    call.outcome->reportOn(current);
    Tensors released;
    const std::scoped_lock lock(mutex_);
    released.swap(call.inUse);
  }
  if (c10d::allow_inflight_collective_as_graph_input()) {
    c10d::unregister_work(c10::intrusive_ptr<c10d::Work>::unsafe_reclaim_from_nonowning(this));
  }
}

void Work::blockCurrentStream() {
  synchronize();
}

void Work::throwIfFails() {
  for (const Launched& call : calls_) {
    call.outcome->markAwaited();
  }
  for (const Launched& call : calls_) {
    call.outcome->wait();
  }
  if (const std::exception_ptr failure = exception()) {
    for (const Launched& call : calls_) {
      call.done.synchronize(); // Whoever catches it may use the tensors.
    }
    std::rethrow_exception(failure);
  }
}

bool Work::isCompleted() {
  return std::ranges::all_of(calls_, [](const Launched& call) { return call.done.query(); });
}

bool Work::isSuccess() const {
  return !exception();
}

std::exception_ptr Work::exception() const {
  for (const Launched& call : calls_) {
    if (const auto error = call.outcome->error()) {
      return std::make_exception_ptr(C10_BUILD_ERROR(DistBackendError, *error));
    }
  }
  return nullptr;
}

Tensors Work::result() {
  return results_;
}

c10::intrusive_ptr<c10::ivalue::Future> Work::getFuture() {
  if (!future_) {
    makeFuture();
  }
  // A stream waits for a future without telling its `Work`. DDP does so in a callback at the end of
  // backward, so queue one behind that, or the optimizer could step before a failure is raised.
  if (torch::autograd::get_current_graph_task_id() != -1) {
    auto& engine = torch::autograd::Engine::get_default_engine();
    for (const Launched& call : calls_) {
      const auto report = [outcome = call.outcome, device = call.stream.deviceIndex()] {
        outcome->reportOn(currentStream(device));
      };
      engine.queue_callback([&engine, report] { engine.queue_callback(report); });
    }
  }
  return future_;
}

void Work::makeFuture() {
  std::vector<c10::Device> devices;
  c10::OptionalStreamGuard guard;
  if (!calls_.empty()) {
    const Stream& last = calls_.back().stream;
    guard.reset_stream(last);
    for (const Launched& call : calls_) {
      devices.push_back(call.stream.device());
      if (call.stream != last) {
        call.done.block(last);
      }
    }
  }
  future_ = c10::make_intrusive<c10::ivalue::Future>(c10::ListType::ofTensors(), devices);
  future_->markCompleted(results_);
}

} // namespace openreg::distributed
