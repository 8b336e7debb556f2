#include "simulator/sanitizer/Ignoring.h"

#include <c10/util/Exception.h>
#include <c10/util/StringUtil.h>
#include <fnmatch.h>

#include <algorithm>

#include "simulator/OperatorNames.h"

namespace openreg::sanitizer {
namespace {

constexpr auto kKinds = std::to_array<std::string_view>(
    {"bad-barrier", "false-hint", "host-race", "misaligned-descriptor", "offset-overflow",
     "out-of-bounds", "program-race", "thread-race", "stream-race", "uninitialized-read",
     "use-after-free", "wrong-device"});

std::string stripped(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t"), text.size()));
  return std::string(text.substr(0, text.find_last_not_of(" \t") + 1));
}

bool fits(const std::string& pattern, std::string_view text) {
  return fnmatch(pattern.c_str(), std::string(text).c_str(), 0) == 0;
}

IgnoreRule parseRule(std::string_view text) {
  const size_t colon = text.find(':');
  IgnoreRule rule{stripped(text.substr(0, colon))};
  std::ranges::transform(rule.kind, rule.kind.begin(), [](unsigned char letter) {
    return letter == '_' ? '-' : static_cast<char>(std::tolower(letter));
  });
  TORCH_CHECK_VALUE(
      rule.kind == "*" || std::ranges::count(kKinds, rule.kind) > 0, "Cannot ignore '",
      stripped(text), "'. Write KIND or KIND:WHERE, where KIND is * or one of ",
      c10::Join(", ", kKinds), ".");
  if (colon != std::string_view::npos) {
    rule.where = stripped(text.substr(colon + 1));
    TORCH_CHECK_VALUE(
        !rule.where.empty(), "Cannot ignore '", text, "'. Nothing follows the colon.");
  }
  return rule;
}

} // namespace

std::string IgnoreRule::text() const {
  return where.empty() ? kind : kind + ":" + where;
}

bool IgnoreRule::matches(const Finding& finding) const {
  if (kind != "*" && kind != finding.kind) {
    return false;
  }
  if (where.empty() || fits(where, finding.op) || fits(where, withoutOverload(finding.op)) ||
      fits(where, baseName(finding.op))) {
    return true;
  }
  // Any whole components of the path, whether it is relative or absolute.
  std::string path = where.starts_with("./") ? where.substr(2) : where;
  path.erase(path.find_last_not_of('/') + 1);
  const std::string pattern = (path.starts_with('/') ? "*" : "*/") + path + "/*";
  return std::ranges::any_of(finding.lines, [&](const std::string& line) {
    return fits(pattern, "/" + line.substr(0, line.rfind(':')) + "/");
  });
}

std::vector<IgnoreRule> parseIgnoreRules(std::string_view text) {
  std::vector<IgnoreRule> rules;
  while (!text.empty()) {
    const size_t end = std::min(text.find_first_of(",;\r\n"), text.size());
    if (!stripped(text.substr(0, end)).empty()) {
      rules.push_back(parseRule(text.substr(0, end)));
    }
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return rules;
}

} // namespace openreg::sanitizer
