#include "simulator/triton/Machine.h"

#include <c10/util/StringUtil.h>
#include "simulator/cuda_mode/DeviceAsserts.h"

#include <algorithm>
#include <bit>
#include <cfenv>
#include <cinttypes>
#include <cstdio>
#include <cstring>
#include <mutex>

#include "simulator/triton/Inspector.h"

namespace openreg::triton {

using native::hostIsa;
using native::Isa;

Machine::Machine(const Program& program, const Arguments& arguments, Inspector* inspector)
    : program_(program),
      arguments_(arguments),
      inspector_(inspector),
      memory_(arguments),
      registers_(program.registerBytes),
      taints_(program, registers_),
      runs_(program.widestAccess) {
  auto* const words = registers_.lanes<int64_t>({});
  std::ranges::copy(arguments.words, std::ranges::copy(arguments.grid, words + id_.size()).out);
}

void Machine::start(const Coordinates& id) {
  id_ = id;
  next_ = 0;
  lastPolled_ = {};
  std::ranges::copy(id, registers_.lanes<int64_t>({}));
  taints_.clear();
}

Machine::Outcome Machine::resume() {
  constexpr int kPollsInATurn = 16;
  constexpr int kIterationsInATurn = 4096;
  int polls = 0;
  int iterations = 0;
  std::pair polled(std::numeric_limits<int64_t>::max(), std::numeric_limits<int64_t>::min());
  if (inspector_ != nullptr) {
    inspector_->switchTo(id_);
  }
  while (next_ < program_.instructions.size()) {
    const Instruction& instruction = program_.instructions[next_++];
    const std::vector<Register>& operands = instruction.operands;
    switch (instruction.opcode) {
      case Opcode::Compute:
        compute(instruction);
        break;
      case Opcode::Load:
        OPENREG_KERNEL(loadRuns)(
            reach(instruction), instruction.details[0],
            registers_.lanes<char>(*instruction.result));
        break;
      case Opcode::Store:
        OPENREG_KERNEL(storeRuns)(
            reach(instruction), instruction.details[0], registers_.lanes<char>(operands[2]));
        break;
      case Opcode::Atomic:
        if (!updateAtomically(instruction, reach(instruction)) && instruction.result) {
          const int64_t pointer = registers_.integer(operands[0], 0);
          polled = {std::min(polled.first, pointer), std::max(polled.second, pointer)};
          if (++polls == kPollsInATurn) {
            const bool isRepeat = std::exchange(lastPolled_, polled) == polled;
            return isRepeat ? Outcome::Waiting : Outcome::Paused;
          }
        }
        break;
      case Opcode::Jump:
        if (taints_.isActive() && !operands.empty()) {
          inspector_->checkBranch(instruction, taints_);
        }
        if (operands.empty() || registers_.integer(operands[0], 0) == 0) {
          const bool goesBack = std::cmp_less(instruction.details[0], next_);
          next_ = instruction.details[0];
          if (goesBack && ++iterations == kIterationsInATurn) {
            return Outcome::Paused;
          }
        }
        break;
      case Opcode::Assert:
        checkAssertion(instruction);
        break;
      case Opcode::Print:
        print(instruction);
        break;
    }
  }
  return Outcome::Finished;
}

void Machine::stopInspecting() {
  inspector_ = nullptr;
  taints_.clear();
}

std::string Machine::describePlace() const {
  return c10::str(
      program_.name, "'s program ", describe(id_), ", at ", program_.instructions[next_ - 1].line);
}

void Machine::compute(const Instruction& instruction) {
  if (instruction.rounding) {
    std::fesetround(*instruction.rounding);
  }
  instruction.functions.front()(registers_.callOf(instruction));
  if (instruction.rounding) {
    std::fesetround(FE_TONEAREST);
  }
  if (inspector_ != nullptr) {
    taints_.follow(instruction);
  }
}

std::span<const Run> Machine::reach(const Instruction& instruction) {
  const int64_t size = instruction.details[0];
  const std::span pointers(registers_.lanes<int64_t>(instruction.operands[0]), instruction.count);
  const auto* const mask = registers_.lanes<int32_t>(instruction.operands[1]);
  const std::span runs(runs_.data(), OPENREG_KERNEL(findRuns)(pointers, mask, size, runs_.data()));
  if (inspector_ != nullptr) {
    inspector_->checkPointers(instruction, registers_, taints_, runs);
  }
  int64_t reached = 0;
  for (Run& run : runs) {
    int64_t pointer = pointers[run.lane];
    run.data = memory_.find(pointer, run.count * size);
    reached += run.count;
    if (run.data != nullptr && (pointer & (size - 1)) == 0) {
      continue;
    }
    for (int32_t i = 1; run.data == nullptr && i < run.count && memory_.find(pointer, size); ++i) {
      pointer += size;
    }
    const std::string access =
        program_.name + "'s " + describeAccess(program_, arguments_, id_, instruction, pointer);
    throw run.data == nullptr ? Fault(700, "an illegal memory access was encountered", access)
                              : Fault(716, "misaligned address", access);
  }
  if (instruction.result && reached < instruction.count) {
    const Register& result = *instruction.result;
    std::memset(registers_.lanes<char>(result), 0, instruction.count * result.width);
  }
  if (inspector_ != nullptr) {
    inspector_->checkData(instruction, registers_, taints_, runs);
  }
  return runs;
}

bool Machine::updateAtomically(const Instruction& instruction, std::span<const Run> runs) {
  static std::mutex mutex; // Against the kernels of other streams.
  const std::scoped_lock lock(mutex);
  const int64_t size = instruction.details[0];
  const int64_t width = std::max<int64_t>(size, sizeof(int32_t));
  for (std::vector<int64_t>& each : scratch_) {
    each.resize(program_.widestAccess);
  }
  bool changes = false;
  for (const Run& run : runs) { // Two may overlap, so each sees what the last has stored.
    const Run alone{0, run.count, run.data};
    if (instruction.result) {
      OPENREG_KERNEL(loadRuns)({&run, 1}, size, registers_.lanes<char>(*instruction.result));
    }
    if (instruction.functions.empty()) {
      continue;
    }
    OPENREG_KERNEL(loadRuns)({&alone, 1}, size, scratch_[0].data());
    Call call{.count = run.count};
    for (size_t i = 2; i < instruction.operands.size(); ++i) {
      call.operands[i - 1] = registers_.lanes<char>(instruction.operands[i]) + (run.lane * width);
    }
    for (const Function function : instruction.functions) {
      call.operands[0] = scratch_[0].data();
      call.result = scratch_[1].data();
      function(call);
      std::swap(scratch_[0], scratch_[1]);
    }
    OPENREG_KERNEL(storeRuns)({&alone, 1}, size, scratch_[0].data());
    changes = changes || !instruction.result ||
        std::memcmp(
            scratch_[0].data(), registers_.lanes<char>(*instruction.result) + (run.lane * width),
            run.count * width) != 0;
  }
  return changes;
}

void Machine::checkAssertion(const Instruction& instruction) const {
  const std::span holds(registers_.lanes<int32_t>(instruction.operands[0]), instruction.count);
  if (std::ranges::find(holds, 0) != holds.end()) {
    throw Fault(
        cuda_mode::kAssertCode, cuda_mode::kAssertSummary,
        c10::str(describePlace(), ": Assertion `", instruction.text, "` failed."));
  }
}

/// A line for each lane, as on a GPU.
void Machine::print(const Instruction& instruction) const {
  const std::string id = describe(id_);
  if (instruction.operands.empty()) {
    std::printf("pid %s%s\n", id.c_str(), instruction.text.c_str());
  }
  for (int64_t lane = 0; lane < instruction.count; ++lane) {
    std::printf("pid %s idx (", id.c_str());
    int64_t stride = instruction.count;
    for (size_t axis = 2; axis < instruction.details.size(); ++axis) {
      const int64_t size = instruction.details[axis];
      const auto digits = static_cast<int>(std::to_string(size - 1).size());
      stride /= size;
      std::printf("%s%*" PRId64, axis == 2 ? "" : ", ", digits, lane / stride % size);
    }
    std::printf(")%s", instruction.text.c_str());
    const int64_t value = registers_.integer(instruction.operands[0], lane);
    switch (instruction.details[0]) {
      case 'f':
        std::printf("%f\n", std::bit_cast<double>(value));
        break;
      case 'x':
        std::printf("0x%0*" PRIx64 "\n", static_cast<int>(instruction.details[1]), value);
        break;
      default:
        std::printf(instruction.details[0] == 'u' ? "%" PRIu64 "\n" : "%" PRId64 "\n", value);
    }
  }
  std::fflush(stdout);
}

} // namespace openreg::triton
