#pragma once

#include "simulator/sanitizer/Findings.h"
#include "simulator/sanitizer/PinnedGuards.h"
#include "simulator/sanitizer/Shadow.h"

namespace openreg::sanitizer {

/// A launch between its beginning and its submission.
struct Submission {
  std::shared_ptr<const Work> work;
  std::vector<Operand> pinned; ///< For a copy.
  c10::SmallVector<char*, 4> results; ///< What a fallback has allocated.
  const c10::TensorImpl* indexed = nullptr;
  std::optional<c10::ScalarType> poisoned; ///< The dtype of the data, if it was.
};

/// Follows launches through the shadow. Not thread-safe. It returns only a finding that stops its
/// launch, which is then not recorded.
class Checker {
 public:
  explicit Checker(Findings& findings) : findings(findings) {}

  /// Fills in `submission`, which is empty.
  std::optional<Finding> begin(
      const Launch& what,
      const Stream& stream,
      const std::string& callSite,
      Submission& submission);

  /// For a fallback, whose results exist only now, and for a copy, which has really finished.
  std::optional<Finding> end(const Launch& what, const Stream& stream, Submission& submission);

  std::optional<Finding> move(
      char* to, char* from, int64_t size, const Stream& stream, const std::string& callSite);

  Findings& findings;
  Clocks clocks;
  Shadow shadow;
  PinnedGuards guards;

 private:
  friend class Inspection;

  std::shared_ptr<const Work> newWork(
      const Launch& what, const Stream& stream, const std::string& site);
  Operands locateOperands(const Launch& what, OpTraits traits, const Submission& submission);
  std::optional<Finding> checkOrder(const Operands& operands, const Stream& stream);
  std::optional<Finding> checkReads(const Launch& what, const Operands& operands, OpTraits traits);
  std::optional<c10::ScalarType> poisonData(const Operands& operands, c10::ScalarType dtype);
  void markWrites(const Operands& operands, LaunchKind kind);
};

} // namespace openreg::sanitizer
