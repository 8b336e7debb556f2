#include "simulator/sanitizer/Checker.h"

#include <algorithm>

#include "simulator/sanitizer/Poison.h"

namespace openreg::sanitizer {
namespace {

using Use = OpTraits::Use;

const at::TensorBase* selectorOf(const Launch& what, OpTraits traits) {
  return traits.selector && *traits.selector < what.reads.size() ? what.reads[*traits.selector]
                                                                 : nullptr;
}

/// The dtype of what an operator moves, as opposed to its indices and masks.
c10::ScalarType dataDtype(const Launch& what, OpTraits traits) {
  const auto* const data = std::ranges::find_if(what.reads, [&](const at::TensorBase* tensor) {
    return tensor != selectorOf(what, traits) && tensor->is_privateuseone();
  });
  return data == what.reads.end() ? c10::ScalarType::Undefined : (*data)->scalar_type();
}

/// Whether an operator that moves data has to look at the values of `operand` to do so.
bool steers(const Operand& operand, const Launch& what, OpTraits traits) {
  return operand.tensor == selectorOf(what, traits) ||
      (traits.indexed && operand.access.dtype != dataDtype(what, traits));
}

/// Whether the last operand is the result of a `cat`, and the others are all of its parts. A
/// graph's replay lacks those that no longer exist.
bool isWholeConcatenation(const Operands& operands) {
  if (operands.empty() || operands.back().access.work->op != "aten::cat") {
    return false;
  }
  int64_t missing = 0;
  for (const Operand& operand : operands) {
    missing += operand.access.writes ? operand.tensor->numel() : -operand.tensor->numel();
  }
  return missing == 0;
}

void addBytes(
    Operands& operands,
    Shadow& shadow,
    char* base,
    int64_t size,
    bool writes,
    const std::shared_ptr<const Work>& work) {
  Operand& operand =
      operands.emplace_back(base, size, Region(0, size), size, c10::kByte, work->stream.device());
  operand.access.work = work;
  operand.access.writes = writes;
  shadow.locate(operand);
}

} // namespace

std::shared_ptr<const Work> Checker::newWork(
    const Launch& what, const Stream& stream, const std::string& site) {
  return std::make_shared<const Work>(Work{
      std::string(what.op), site, stream, clocks.launchOn(stream),
      what.kind == LaunchKind::Collective});
}

Operands Checker::locateOperands(
    const Launch& what, OpTraits traits, const Submission& submission) {
  Operands operands = operandsOf(what, traits);
  for (Operand& operand : operands) {
    operand.access.work = submission.work;
    shadow.locate(operand);
  }
  return operands;
}

std::optional<Finding> Checker::begin(
    const Launch& what, const Stream& stream, const std::string& callSite, Submission& submission) {
  const OpTraits traits = traitsOf(what);
  submission.work = newWork(what, stream, callSite);
  const Operands operands = locateOperands(what, traits, submission);
  if (auto finding = checkOrder(operands, stream)) {
    return finding;
  }
  if (what.kind != LaunchKind::Copy) {
    if (auto finding = checkReads(what, operands, traits)) {
      return finding;
    }
  }
  if (traits.use == Use::Moves && what.kind == LaunchKind::Fallback) {
    submission.poisoned = poisonData(operands, dataDtype(what, traits));
  }
  if (traits.indexed && !what.reads.empty()) {
    submission.indexed = what.reads.front()->unsafeGetTensorImpl();
  }
  if (what.kind != LaunchKind::Fallback) {
    markWrites(operands, what.kind);
  }
  for (const Operand& operand : operands) {
    shadow.record(operand, clocks.host);
    if (operand.access.device.is_cpu()) {
      guards.beginCopy(operand.base);
      submission.pinned.push_back(operand);
    }
  }
  return std::nullopt;
}

std::optional<Finding> Checker::end(
    const Launch& what, const Stream& stream, Submission& submission) {
  for (const Operand& operand : submission.pinned) {
    guards.endCopy(operand.base, operand.access);
  }
  if (what.kind != LaunchKind::Fallback) {
    return std::nullopt;
  }
  // The written arguments again, since the kernel may have resized them, and then the results.
  Operands operands = locateOperands(what, {}, submission);
  for (Operand& operand : operands) {
    operand.access.indexed |=
        operand.tensor != nullptr && operand.tensor->unsafeGetTensorImpl() == submission.indexed;
  }
  for (char* base : submission.results) {
    if (const int64_t size = shadow.sizeOf(base); size > 0) {
      addBytes(operands, shadow, base, size, /*writes=*/true, submission.work);
    }
  }
  std::optional<Finding> finding = checkOrder(operands, stream);
  for (const Operand& operand : operands) {
    shadow.record(operand, clocks.host);
    if (submission.poisoned) {
      markUnpoisoned(
          operand.base, shadow.written(operand), operand.access.region, *submission.poisoned);
    } else {
      shadow.written(operand).set(operand.access.region, true);
    }
  }
  return finding;
}

std::optional<Finding> Checker::move(
    char* to, char* from, int64_t size, const Stream& stream, const std::string& callSite) {
  const auto work = newWork({"a storage's resize or copy"}, stream, callSite);
  Operands operands;
  addBytes(operands, shadow, from, size, /*writes=*/false, work);
  addBytes(operands, shadow, to, size, /*writes=*/true, work);
  if (auto finding = checkOrder(operands, stream)) {
    return finding;
  }
  const WrittenBytes& source = shadow.written(operands[0]);
  WrittenBytes& target = shadow.written(operands[1]);
  if (source.all() || source.none()) {
    target.set(0, size, source.all());
  } else {
    for (int64_t at = 0; at < size; ++at) {
      target.set(at, at + 1, source.all(at, at + 1));
    }
  }
  shadow.record(operands[1], clocks.host);
  return std::nullopt;
}

std::optional<Finding> Checker::checkOrder(const Operands& operands, const Stream& stream) {
  const Clock& clock = clocks.of(stream);
  // Writes first, so that a report calls an update a write.
  for (auto operand = operands.rbegin(); operand != operands.rend(); ++operand) {
    if (auto finding = shadow.checkOrder(*operand, clock); finding && findings.stops(*finding)) {
      return finding;
    }
  }
  return std::nullopt;
}

std::optional<Finding> Checker::checkReads(
    const Launch& what, const Operands& operands, OpTraits traits) {
  for (const Operand& operand : operands) {
    if (operand.access.writes) {
      break;
    }
    if (std::ranges::count(what.partial, operand.tensor) > 0) {
      continue;
    }
    if (traits.use == Use::Unknown) {
      if (!operand.access.work->op.starts_with("aten::")) { // It may be an undeclared output.
        shadow.written(operand).set(operand.access.region, true);
      }
    } else if (traits.use != Use::Moves || steers(operand, what, traits)) {
      if (auto finding = shadow.checkWritten(operand); finding && findings.stops(*finding)) {
        return finding;
      }
    }
  }
  return std::nullopt;
}

/// See Note [Poison].
std::optional<c10::ScalarType> Checker::poisonData(
    const Operands& operands, c10::ScalarType dtype) {
  std::optional<c10::ScalarType> poisoned;
  for (const Operand& operand : operands) {
    const Access& access = operand.access;
    if (!access.writes && operand.tensor != nullptr && access.dtype == dtype && canPoison(dtype) &&
        !shadow.written(operand).all(access.region)) {
      poison(operand.base, shadow.written(operand), access.region, dtype);
      poisoned = dtype;
    }
  }
  return poisoned;
}

void Checker::markWrites(const Operands& operands, LaunchKind kind) {
  if (kind == LaunchKind::Copy && operands.size() == 2 && operands[0].tensor != nullptr &&
      operands[1].tensor != nullptr) {
    shadow.copyWritten(operands[1], operands[0]);
    return;
  }
  if (isWholeConcatenation(operands)) {
    shadow.concatenateWritten(operands.back(), {operands.data(), operands.size() - 1});
    return;
  }
  for (const Operand& operand : operands) {
    if (operand.access.writes) {
      shadow.written(operand).set(operand.access.region, true);
    }
  }
}

} // namespace openreg::sanitizer
