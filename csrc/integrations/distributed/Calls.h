/// Each of torch's collectives as a `Call`: its checks, its signature and its algorithm.
///
/// As with NCCL, a call on a single tensor treats it as a run of memory, whatever its format. The
/// tensors of a list are taken in the order of their indices.
#pragma once

#include "integrations/distributed/Call.h"

namespace openreg::distributed {

/// Makes the calls of one rank. Every function throws on bad arguments.
struct Calls {
  int rank;
  int size;

  // In ReduceCalls.cpp.
  Call allReduce(const at::Tensor& tensor, const c10d::ReduceOp& op) const;
  Call reduce(const at::Tensor& tensor, const c10d::ReduceOp& op, int64_t root) const;
  Call reduceScatter(const at::Tensor& out, const Tensors& in, const c10d::ReduceOp& op) const;
  Call reduceScatter(const at::Tensor& out, const at::Tensor& in, const c10d::ReduceOp& op) const;

  // In TransferCalls.cpp.
  Call broadcast(const at::Tensor& tensor, int64_t root) const;
  Call allGather(const Tensors& out, const at::Tensor& in) const;
  Call allGather(const at::Tensor& out, const at::Tensor& in) const;
  Call gather(const Tensors& out, const at::Tensor& in, int64_t root) const;
  Call gather(const at::Tensor& out, const at::Tensor& in, int64_t root) const;
  Call scatter(const at::Tensor& out, const Tensors& in, int64_t root) const;
  Call allToAll(const Tensors& out, const Tensors& in) const;
  Call allToAll(
      const at::Tensor& out,
      const at::Tensor& in,
      const std::vector<int64_t>& outRows,
      const std::vector<int64_t>& inRows) const;
  Call send(const at::Tensor& tensor, int64_t peer) const;
  Call receive(const at::Tensor& tensor, int64_t peer) const;
  static Call barrier(c10::DeviceIndex device);

  /// Replaces each send to this rank, and its receive, with a copy.
  void pairOwnMessages(std::vector<Call>& batch) const;

 private:
  using Bytes = std::vector<int64_t>;

  /// A call on the device of `model`, whose dtype and shape the ranks should agree on. `settings`
  /// and `shown` go between the parentheses of its text.
  static Call begin(
      std::string_view op,
      c10d::OpType type,
      const at::Tensor& model,
      const std::string& shown,
      const std::string& settings = "");

  Bytes withAll(const at::Tensor& tensor) const;
  Bytes withOne(const at::Tensor& tensor, int peer) const;
  static Bytes withEach(const Tensors& tensors);

  // These take CPU tensors.
  static at::Tensor flat(const at::Tensor& tensor);
  static Tensors parts(const at::Tensor& tensor, int count);
  static std::vector<Transfer> eachRank(const Tensors& tensors);
};

} // namespace openreg::distributed
