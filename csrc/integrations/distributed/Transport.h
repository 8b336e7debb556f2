/// Moves CPU tensors between the ranks of a group, through Gloo.
/// PORT(distributed): put your communication library behind this class, and pass it device memory.
#pragma once

#include <torch/csrc/distributed/c10d/Backend.hpp>

#include <chrono>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

namespace openreg::distributed {

using Timeout = std::chrono::milliseconds;

/// Between two ranks, the messages of one channel arrive in the order in which they were sent.
enum class Channel : std::uint8_t { Collectives, Messages, Receipts, Unused };

struct Transfer {
  int peer;
  at::Tensor tensor;
  Channel channel = Channel::Collectives;
};

/// Every function blocks until it is done. Collectives come from one thread at a time, in the same
/// order on all ranks; other channels may be used meanwhile.
class Transport {
 public:
  explicit Transport(c10::intrusive_ptr<c10d::Backend> gloo);

  int rank() const {
    return rank_;
  }
  int size() const {
    return size_;
  }

  /// Makes all the transfers at once, so their order cannot deadlock. The tensors may be strided,
  /// what is sent may overlap what is received, and the peer may be this rank. The error names the
  /// peers that did not take part.
  void exchange(
      const std::vector<Transfer>& sends, const std::vector<Transfer>& receives, Timeout timeout);

  // These work in place, on contiguous tensors. `reduce` leaves garbage on all but the root.
  void broadcast(const at::Tensor& tensor, int root, Timeout timeout);
  void allReduce(const at::Tensor& tensor, c10d::ReduceOp::RedOpType op, Timeout timeout);
  void reduce(const at::Tensor& tensor, c10d::ReduceOp::RedOpType op, int root, Timeout timeout);

  /// Hangs up, so that calls fail at once, here and on the peers. The first reason is kept.
  void abort(const std::string& reason);

  /// Why the transport can no longer be used, if it cannot.
  std::optional<std::string> failure() const;

  /// Lets go of Gloo, which may take the GIL and so must not be left to a stream's worker. No call
  /// may be running.
  void release();

 private:
  const int rank_;
  const int size_;
  c10::intrusive_ptr<c10d::Backend> gloo_;
  mutable std::mutex mutex_;
  std::optional<std::string> failure_;
};

} // namespace openreg::distributed
