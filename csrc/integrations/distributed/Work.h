#pragma once

#include <c10/core/Event.h>
#include <torch/csrc/distributed/c10d/Work.hpp>

#include "integrations/distributed/HostAccess.h"
#include "integrations/distributed/Outcome.h"

namespace openreg::distributed {

/// A call that has been launched.
struct Launched {
  Stream stream;
  c10::Event done;
  std::shared_ptr<Outcome> outcome;
  /// Held until a stream has waited, so that the allocator cannot hand their memory on.
  Tensors inUse;
};

/// The handle on one call or on a batch. See Note [NCCL's stream rules].
class Work final : public c10d::Work {
 public:
  Work(int rank, c10d::OpType type, std::vector<Launched> calls, Tensors results);
  Work(const Work&) = delete;
  Work& operator=(const Work&) = delete;
  ~Work() override;

  /// Orders the current stream after the calls. As with NCCL, it also blocks the host if it is
  /// given a timeout, or is a barrier's.
  bool wait(std::chrono::milliseconds timeout = kNoTimeout) override;
  void synchronize() override;
  void blockCurrentStream() override;

  /// Blocks the host so as to throw a failure here. Handlers do not learn of it.
  void throwIfFails();

  bool isCompleted() override;
  bool isSuccess() const override;
  std::exception_ptr exception() const override;
  Tensors result() override;

  /// Complete from the start, as NCCL's is: its callbacks run at once, on streams that wait.
  c10::intrusive_ptr<c10::ivalue::Future> getFuture() override;

 private:
  void makeFuture();

  std::vector<Launched> calls_;
  Tensors results_;
  c10::intrusive_ptr<c10::ivalue::Future> future_;
};

} // namespace openreg::distributed
