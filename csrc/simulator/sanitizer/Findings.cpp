#include "simulator/sanitizer/Findings.h"

#include <c10/util/Exception.h>

#include <algorithm>
#include <utility>

namespace openreg::sanitizer {
namespace {

constexpr size_t kMostKept = 100;

thread_local int tracingDepth = 0;

bool isRepeatOf(const Finding& finding, const Finding& earlier) {
  return finding.kind == earlier.kind && finding.op == earlier.op &&
      finding.lines.front() == earlier.lines.front();
}

} // namespace

int64_t Findings::open(Scope scope) {
  scopes_.emplace(nextId_, std::move(scope));
  return nextId_++;
}

Scope Findings::close(int64_t id) {
  auto node = scopes_.extract(id);
  TORCH_CHECK(!node.empty(), "The sanitizer is not running");
  if (std::optional<Finding> finding = popDeferred()) {
    node.mapped().findings.push_back(std::move(*finding));
  }
  if (scopes_.empty()) {
    deferred_.clear();
  }
  return std::move(node.mapped());
}

bool Findings::stops(const Finding& finding) {
  if (scopes_.empty() || (tracingDepth > 0 && finding.kind == "uninitialized-read")) {
    return false;
  }
  Scope& newest = scopes_.rbegin()->second;
  for (const auto& [id, scope] : scopes_) {
    for (const IgnoreRule& rule : scope.rules) {
      if (rule.matches(finding)) {
        ++ignored_[rule.text()];
        ++newest.ignored[rule.text()];
        return false;
      }
    }
  }
  if (newest.collects) {
    const auto isSame = [&](const Finding& earlier) { return isRepeatOf(finding, earlier); };
    if (std::ranges::any_of(newest.findings, isSame)) {
      return false;
    }
    newest.findings.push_back(finding);
  }
  if (recent_.size() < kMostKept) {
    recent_.push_back(finding);
  }
  return !newest.collects;
}

void Findings::defer(Finding finding) {
  if (stops(finding) && deferred_.size() < kMostKept) {
    deferred_.push_back(std::move(finding));
  }
}

std::optional<Finding> Findings::popDeferred() {
  if (deferred_.empty()) {
    return std::nullopt;
  }
  Finding finding = std::move(deferred_.front());
  deferred_.pop_front();
  return finding;
}

std::vector<Finding> Findings::unreported() const {
  std::vector<Finding> all(deferred_.begin(), deferred_.end());
  for (const auto& [id, scope] : scopes_) {
    all.insert(all.end(), scope.findings.begin(), scope.findings.end());
  }
  return all;
}

std::vector<Finding> Findings::takeRecent() {
  return std::exchange(recent_, {});
}

std::map<std::string, int64_t> Findings::takeIgnored() {
  return std::exchange(ignored_, {});
}

void setTracing(bool tracing) {
  tracingDepth += tracing ? 1 : -1;
}

} // namespace openreg::sanitizer
