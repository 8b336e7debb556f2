/// What becomes of a finding: it is raised, collected for the end, or ignored.
#pragma once

#include <deque>
#include <map>
#include <optional>

#include "simulator/sanitizer/Ignoring.h"

namespace openreg::sanitizer {

/// One use of the sanitizer, such as a `with` block.
struct Scope {
  bool collects = false;
  std::vector<IgnoreRule> rules;
  std::vector<Finding> findings; ///< The distinct ones that it has collected.
  std::map<std::string, int64_t> ignored; ///< Counts by rule.
};

/// Not thread-safe. The rules of all open scopes hold, and the newest decides whether to collect.
class Findings {
 public:
  int64_t open(Scope scope);
  Scope close(int64_t id);
  bool hasScopes() const {
    return !scopes_.empty();
  }

  /// Takes note of a finding. Returns whether it has to be raised, in place of the launch.
  bool stops(const Finding& finding);

  /// For one that no call is there to raise. The next that can will do so.
  void defer(Finding finding);
  std::optional<Finding> popDeferred();

  /// What was collected or deferred, and has not been handed out.
  std::vector<Finding> unreported() const;

  /// Since the last call: all that were not ignored, up to a limit, and the counts of the others.
  std::vector<Finding> takeRecent();
  std::map<std::string, int64_t> takeIgnored();

 private:
  std::map<int64_t, Scope> scopes_;
  int64_t nextId_ = 0;
  std::deque<Finding> deferred_;
  std::vector<Finding> recent_;
  std::map<std::string, int64_t> ignored_;
};

/// While this thread is `tracing`, only the shapes of its tensors matter, and not their values.
void setTracing(bool tracing);

} // namespace openreg::sanitizer
