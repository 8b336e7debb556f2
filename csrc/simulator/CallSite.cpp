#include "simulator/CallSite.h"

namespace openreg {
namespace {

std::string (*callSiteFinder)(Skip) = nullptr;

} // namespace

std::string callSite(Skip skip) {
  return callSiteFinder != nullptr ? callSiteFinder(skip) : "an unknown line";
}

void setCallSiteFinder(std::string (*find)(Skip)) {
  callSiteFinder = find;
}

} // namespace openreg
