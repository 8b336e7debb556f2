/// Note [Inspected kernels]
///
/// No schema tells which elements a Triton kernel touches. So such a launch is run at once, on an
/// idle stream, and its kernel is lent the sanitizer's picture of its tensors. It keeps that
/// picture up to date, makes its own checks, and reports the bytes that it has used.
#pragma once

#include "simulator/sanitizer/Checker.h"

namespace openreg::sanitizer {

/// Addresses are the device's.
struct Allocation {
  int64_t begin = 0;
  WrittenBytes* written = nullptr; ///< Null if the memory is not followed.
  std::string* remark = nullptr; ///< For the report of a later read of unwritten bytes.

  int64_t end() const {
    return written == nullptr ? begin : begin + written->size();
  }
};

enum class Touch : std::uint8_t { Read, Write, Atomic };

class Inspection {
 public:
  Inspection(
      Checker& checker, const Launch& what, const Stream& stream, const std::string& callSite);

  const std::string& callSite() const {
    return work_->callSite;
  }

  /// Of the launch's tensor whose first element is at `address`.
  Allocation operandAt(int64_t address);
  Allocation allocationAt(int64_t address);

  /// Through that tensor, the kernel has used `count` of the bytes from `begin` to `end`. A count
  /// of zero is unknown.
  void touch(int64_t address, Touch how, int64_t begin, int64_t end, int64_t count);

  /// Throws `finding` if it has to stop the launch. Otherwise the kernel goes on as on a GPU.
  void report(const Finding& finding);

  /// Checks what was touched against the other streams, and records it.
  std::optional<Finding> finish();

  /// For a kernel that has stopped early, or has not been seen to run.
  void assumeAllWritten();

 private:
  Checker& checker_;
  Stream stream_;
  std::shared_ptr<const Work> work_;
  Operands operands_;
  Operands touched_;
};

/// For the kernel of a launch that `isInspected`. Returns false, and does not call `body`, if the
/// sanitizer is not waiting for it. `body` must not call the runtime.
bool inspect(c10::function_ref<void(Inspection&)> body);

} // namespace openreg::sanitizer
