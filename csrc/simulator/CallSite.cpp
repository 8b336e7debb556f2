#include "simulator/CallSite.h"

namespace openreg {
namespace {

const std::string& (*callSiteFinder)(Skip) = nullptr;

} // namespace

const std::string& callSite(Skip skip) {
  static const auto& unknown = *new std::string("an unknown line");
  return callSiteFinder != nullptr ? callSiteFinder(skip) : unknown;
}

void setCallSiteFinder(const std::string& (*find)(Skip)) {
  callSiteFinder = find;
}

} // namespace openreg
