#include "simulator/fit/Guesses.h"

#include <algorithm>
#include <mutex>

#include "simulator/CallSite.h"
#include "simulator/fit/Journal.h"

namespace openreg::fit {
namespace {

struct GuessList {
  std::mutex mutex;
  std::vector<Guess> all;
  int64_t total = 0;
};

GuessList& guessList() {
  static auto& instance = *new GuessList();
  return instance;
}

} // namespace

void noteGuess(std::string_view op, Guess::Kind kind) {
  std::string line = callSite();
  GuessList& list = guessList();
  const std::scoped_lock lock(list.mutex);
  auto found = std::ranges::find_if(list.all, [&](const Guess& each) {
    return each.kind == kind && each.line == line && each.op == op;
  });
  if (found == list.all.end()) {
    found = list.all.insert(found, {std::move(line), std::string(op), kind});
    if (kind == Guess::Kind::UnboundedSize) {
      writeToJournal("unbounded ", op);
    }
  }
  ++found->count;
  found->latest = ++list.total;
}

std::vector<Guess> guesses() {
  const std::scoped_lock lock(guessList().mutex);
  return guessList().all;
}

} // namespace openreg::fit
