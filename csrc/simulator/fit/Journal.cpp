#include "simulator/fit/Journal.h"

#include <unistd.h>

#include <fstream>

namespace openreg::fit {
namespace {

std::string& journalFolder() {
  static auto& folder = *new std::string();
  return folder;
}

} // namespace

void openJournal(std::string folder) {
  journalFolder() = std::move(folder);
}

void appendToJournal(const std::string& line) {
  std::ofstream(c10::str(journalFolder(), '/', getpid(), ".journal"), std::ios::app) << line;
}

} // namespace openreg::fit
