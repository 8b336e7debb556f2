/// NCCL's reduce operations, made of Gloo's and of scaling before or after.
#pragma once

#include <torch/csrc/distributed/c10d/Types.hpp>

#include <string>

#include "integrations/distributed/HostAccess.h"

namespace openreg::distributed {

/// Holds no tensor, so a kernel may capture it.
class Reduction {
 public:
  /// Throws where NCCL would refuse `op` for `dtype`.
  Reduction(const c10d::ReduceOp& op, c10::ScalarType dtype, int ranks);

  /// The device tensor that holds the factor of `op`, if one does. A collective lists it last among
  /// its reads.
  static Tensors factorOf(const c10d::ReduceOp& op);

  /// Such as "SUM".
  std::string name() const;

  /// One of SUM, PRODUCT, MIN and MAX.
  c10d::ReduceOp::RedOpType combiner() const {
    return combiner_;
  }

  // The rest takes CPU tensors.

  /// The same memory in a dtype that Gloo can combine.
  static at::Tensor numbers(const at::Tensor& tensor);

  /// Whether `before` changes anything.
  bool scalesInput() const;
  /// Applied to each rank's own contribution. `reads` are the collective's.
  void before(const at::Tensor& values, const Tensors& reads) const;
  void combine(const at::Tensor& total, const at::Tensor& values) const;
  void after(const at::Tensor& total) const;

 private:
  c10d::ReduceOp::RedOpType op_;
  c10d::ReduceOp::RedOpType combiner_;
  double factor_ = 1;
  bool factorIsTensor_ = false;
  int divisor_ = 1;
};

} // namespace openreg::distributed
