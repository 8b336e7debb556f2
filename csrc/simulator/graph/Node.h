#pragma once

#include <c10/core/Storage.h>
#include <c10/util/DimVector.h>
#include <c10/util/typeid.h>

#include <memory>
#include <string>
#include <vector>

#include "runtime/Launch.h"

namespace openreg::graph {

/// One captured launch. It keeps no device memory alive, so a capture can reuse what it frees.
class Node {
 public:
  Node(const Launch& what, std::unique_ptr<Kernel> kernel, bool onHost);

  const std::string& op() const {
    return op_;
  }

  /// Whether the replaying thread has to run the kernel itself.
  bool onHost() const {
    return onHost_;
  }

  const std::shared_ptr<Kernel>& kernel() const {
    return kernel_;
  }

  /// Call before each replay. Keeps the pinned memory of a copy valid for the work that follows.
  void holdHostMemory(const Stream& stream) const;

  /// Launches this node alone, so that handlers see it. An empty tensor keeps the place of each
  /// that no longer exists.
  void replayAlone(const Stream& stream) const;

 private:
  struct Operand {
    c10::weak_intrusive_ptr<c10::StorageImpl> storage;
    const void* data;
    caffe2::TypeMeta dtype;
    c10::DimVector sizes;
    c10::DimVector strides;
    int64_t offset;
    bool read;
    bool written;
    bool partial;
  };

  std::string op_;
  LaunchKind kind_;
  bool isInspected_;
  std::vector<Operand> operands_;
  c10::Storage pinned_; ///< Of a copy to or from the host.
  const void* pinnedData_ = nullptr;
  std::shared_ptr<Kernel> kernel_;
  bool onHost_;
};

} // namespace openreg::graph
