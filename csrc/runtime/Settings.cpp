#include "runtime/Settings.h"

#include <c10/util/Exception.h>
#include <c10/util/StringUtil.h>
#include <c10/util/env.h>

#include <algorithm>
#include <cctype>
#include <sstream>

namespace openreg {
namespace {

std::string normalize(std::string_view raw) {
  constexpr std::string_view kSpace = " \t\r\n";
  const size_t first = raw.find_first_not_of(kSpace);
  if (first == std::string_view::npos) {
    return {};
  }
  std::string text(raw.substr(first, raw.find_last_not_of(kSpace) - first + 1));
  for (char& letter : text) {
    const auto byte = static_cast<unsigned char>(letter);
    // Python rejects an error message that is not UTF-8.
    letter = std::isprint(byte) != 0 ? static_cast<char>(std::tolower(byte)) : '?';
  }
  return text;
}

/// An empty variable counts as unset.
std::string readVariable(const char* name) {
  return normalize(c10::utils::get_env(name).value_or(""));
}

[[noreturn]] void reject(const char* name, std::string_view text, std::string_view accepted) {
  C10_THROW_ERROR(Error, c10::str(name, "='", text, "' is not valid. It accepts ", accepted, "."));
}

DtypeSet readUnsupportedDtypes() {
  DtypeSet dtypes;
  std::istringstream list(readVariable("OPENREG_UNSUPPORTED_DTYPES"));
  for (std::string item; std::getline(list, item, ',');) {
    std::string name = normalize(item);
    if (name.empty() || name == "none") {
      continue;
    }
    if (name.starts_with("torch.")) {
      name.erase(0, name.find('.') + 1);
    }
    const auto& known = c10::getStringToDtypeMap();
    const auto found = known.find(name);
    if (found == known.end()) {
      reject(
          "OPENREG_UNSUPPORTED_DTYPES", name,
          "names of dtypes with commas between them, such as float64,complex128");
    }
    dtypes.set(static_cast<size_t>(found->second));
  }
  return dtypes;
}

} // namespace

size_t readChoice(
    const char* name, std::initializer_list<std::string_view> choices, std::string_view accepted) {
  const std::string text = readVariable(name);
  const auto* const found = text.empty() ? choices.begin() : std::ranges::find(choices, text);
  if (found == choices.end()) {
    reject(name, text, accepted);
  }
  return found - choices.begin();
}

Settings readSettings() {
  // The Python package acts on this one before the library is loaded, where it may not raise.
  readChoice("OPENREG_AUTOLOAD", {"0", "1"}, "0 or 1");
  return {
      .fallback = static_cast<FallbackMode>(readChoice(
          "OPENREG_FALLBACK", {"allow", "warn", "error", "copy"}, "allow, warn, error or copy")),
      .unsupportedDtypes = readUnsupportedDtypes(),
  };
}

} // namespace openreg
