#include "simulator/sanitizer/Inspection.h"

namespace openreg::sanitizer {
namespace {

int64_t firstAddressOf(const Operand& operand) {
  return reinterpret_cast<int64_t>(operand.base) + operand.access.region.begin();
}

/// `machine::findTensors` makes these: bytes in a storage that does not own them.
bool standsForPointer(const at::TensorBase& tensor) {
  return tensor.scalar_type() == at::kByte && tensor.dim() == 1 &&
      tensor.storage().data_ptr().get_context() == nullptr;
}

} // namespace

Inspection::Inspection(
    Checker& checker, const Launch& what, const Stream& stream, const std::string& callSite)
    : checker_(checker),
      stream_(stream),
      work_(checker.newWork(what, stream, callSite)),
      operands_(checker.locateOperands(what, {}, {.work = work_})) {}

Allocation Inspection::operandAt(int64_t address) {
  const bool isOperand = std::ranges::count(operands_, address, firstAddressOf) > 0;
  return isOperand ? allocationAt(address) : Allocation();
}

Allocation Inspection::allocationAt(int64_t address) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  const auto [base, block] = checker_.shadow.find(reinterpret_cast<char*>(address));
  return block == nullptr
      ? Allocation()
      : Allocation{reinterpret_cast<int64_t>(base), &block->written, &block->remark};
}

void Inspection::touch(int64_t address, Touch how, int64_t begin, int64_t end, int64_t count) {
  const auto* const found = std::ranges::find(operands_, address, firstAddressOf);
  if (found == operands_.end()) {
    return;
  }
  Access& access = touched_.emplace_back(*found).access;
  const Region range(begin - reinterpret_cast<int64_t>(found->base), end - begin);
  const bool isWholeTensor = range.begin() == access.region.begin() &&
      range.end() == access.region.end() && found->tensor != nullptr &&
      std::cmp_equal(count, found->tensor->nbytes());
  access.region = isWholeTensor ? access.region : range;
  access.indexed = !isWholeTensor && count != end - begin;
  access.writes = how != Touch::Read;
  access.isAtomic = how == Touch::Atomic;
  access.isThroughPointer = found->tensor != nullptr && standsForPointer(*found->tensor);
}

void Inspection::report(const Finding& finding) {
  if (checker_.findings.stops(finding)) {
    // NOLINTNEXTLINE(bugprone-std-exception-baseclass): only `inspect` may catch it.
    throw Finding(finding);
  }
}

std::optional<Finding> Inspection::finish() {
  if (auto finding = checker_.checkOrder(touched_, stream_)) {
    return finding;
  }
  for (const Operand& operand : touched_) {
    checker_.shadow.record(operand, checker_.clocks.host);
  }
  return std::nullopt;
}

void Inspection::assumeAllWritten() {
  checker_.markWrites(operands_, LaunchKind::Kernel);
}

} // namespace openreg::sanitizer
