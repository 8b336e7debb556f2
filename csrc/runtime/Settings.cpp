#include "runtime/Settings.h"

#include <c10/util/Exception.h>
#include <c10/util/StringUtil.h>
#include <c10/util/env.h>
#include <openreg.h>
#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>
#include <optional>
#include <sstream>
#include <string>

#include "runtime/Device.h"
#include "runtime/HostMemory.h"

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
std::optional<std::string> readVariable(const char* name) {
  std::string text = normalize(c10::utils::get_env(name).value_or(""));
  return text.empty() ? std::nullopt : std::optional(std::move(text));
}

[[noreturn]] void reject(const char* name, std::string_view text, std::string_view accepted) {
  C10_THROW_ERROR(Error, c10::str(name, "='", text, "' is not valid. It accepts ", accepted, "."));
}

/// `k` and `kib` are 1024, as in Docker; `kb` is 1000.
std::optional<double> parseUnit(std::string_view unit) {
  if (unit.empty() || unit == "b") {
    return 1.0;
  }
  const size_t power = std::string_view("kmgt").find(unit.front());
  unit.remove_prefix(1);
  if (power == std::string_view::npos || !(unit.empty() || unit == "ib" || unit == "b")) {
    return std::nullopt;
  }
  return std::pow(unit == "b" ? 1000.0 : 1024.0, static_cast<double>(power + 1));
}

/// Together the devices stay within what the host has, so that filling them is an
/// `OutOfMemoryError` and not the end of the process. Python and torch need some of it too.
size_t defaultMemory(size_t page) {
  constexpr size_t kForTheHost = size_t{1} << 30U;
  const size_t limit = hostMemoryLimit();
  const size_t share = (limit - std::min(kForTheHost, limit / 2)) / deviceCount();
  return share / page * page;
}

size_t readMemory() {
  const auto text = readVariable("OPENREG_MEMORY");
  const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  if (!text) {
    return defaultMemory(page);
  }
  constexpr double kLargest = 0x1p60;
  const char* end = text->data() + text->size();
  double number = 0;
  const auto parsed = std::from_chars(text->data(), end, number, std::chars_format::fixed);
  const double bytes = number * parseUnit(normalize({parsed.ptr, end})).value_or(0);
  const bool inRange = bytes >= static_cast<double>(page) && bytes <= kLargest;
  if (parsed.ec != std::errc() || !inRange) {
    reject(
        "OPENREG_MEMORY", *text,
        c10::str("a size of at least ", page, " bytes, such as 512MiB, 16GB, 1.5g or 1000000"));
  }
  return static_cast<size_t>(bytes);
}

DtypeSet readUnsupportedDtypes() {
  DtypeSet dtypes;
  std::istringstream list(readVariable("OPENREG_UNSUPPORTED_DTYPES").value_or(""));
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

bool readSwitch(const char* name, const char* unset) {
  const std::string text = readVariable(name).value_or(unset);
  if (text != "0" && text != "1") {
    reject(name, text, "0 or 1");
  }
  return text == "1";
}

// SIMULATOR ONLY BEGIN
bool readSanitize() {
  const bool wanted = readSwitch("OPENREG_SANITIZE", "0");
  if (wanted && !hasSanitizer) {
    reject("OPENREG_SANITIZE", "1", "only 0 in this build, which has no sanitizer");
  }
  return wanted;
}

bool readUsesDaemon() {
  const std::string text = readVariable("OPENREG_EXECUTOR").value_or("inline");
  if (text != "inline" && !(text == "daemon" && hasDaemon)) {
    reject(
        "OPENREG_EXECUTOR", text,
        hasDaemon ? "inline or daemon" : "only inline in this build, which has no daemon");
  }
  return text == "daemon";
}
// SIMULATOR ONLY END

} // namespace

FallbackMode parseFallbackMode(std::string_view text) {
  if (text == "allow") {
    return FallbackMode::Allow;
  }
  if (text == "warn") {
    return FallbackMode::Warn;
  }
  if (text == "error") {
    return FallbackMode::Error;
  }
  if (text == "copy") {
    return FallbackMode::Copy;
  }
  reject("OPENREG_FALLBACK", text, "allow, warn, error or copy");
}

int readDeviceCount() {
  const std::string text = readVariable("OPENREG_DEVICE_COUNT").value_or("2");
  const char* end = text.data() + text.size();
  int count = 0;
  const auto parsed = std::from_chars(text.data(), end, count);
  if (parsed.ec != std::errc() || parsed.ptr != end || count < 1 || count > orMaxDevices) {
    reject("OPENREG_DEVICE_COUNT", text, c10::str("an integer from 1 to ", +orMaxDevices));
  }
  return count;
}

Settings readSettings() {
  // The Python package acts on this one before the library is loaded, where it may not raise.
  readSwitch("OPENREG_AUTOLOAD", "1");
  return {
      .memory = readMemory(),
      .fallback = parseFallbackMode(readVariable("OPENREG_FALLBACK").value_or("allow")),
      .unsupportedDtypes = readUnsupportedDtypes(),
      .sanitize = readSanitize(), // SIMULATOR ONLY
      .daemon = readUsesDaemon(), // SIMULATOR ONLY
  };
}

} // namespace openreg
