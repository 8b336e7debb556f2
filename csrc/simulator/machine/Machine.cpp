#include "simulator/machine/Machine.h"

#include <c10/macros/Macros.h>
#include <c10/util/StringUtil.h>

#include <algorithm>
#include <cfenv>
#include <chrono>
#include <cstring>

#include "simulator/cuda_mode/DeviceAsserts.h"
#include "simulator/machine/Inspector.h"
#include "simulator/machine/Printing.h"

namespace openreg::machine {
namespace {

constexpr int kPollsInATurn = 16;
constexpr int kIterationsInATurn = 4096;

/// Writes lanes one at a time.
template <typename WordOf>
void fillLanes(Register& result, int32_t count, const WordOf& wordOf) {
  char* const lanes = result.overwrite();
  if (result.width() == sizeof(int32_t)) {
    for (int32_t lane = 0; lane < count; ++lane) {
      reinterpret_cast<int32_t*>(lanes)[lane] = static_cast<int32_t>(wordOf(lane));
    }
  } else {
    for (int32_t lane = 0; lane < count; ++lane) {
      reinterpret_cast<int64_t*>(lanes)[lane] = wordOf(lane);
    }
  }
}

} // namespace

using native::hostIsa;
using native::Isa;

Machine::Machine(const Executable& executable, const Arguments& arguments, Inspector* inspector)
    : executable_(executable),
      arguments_(arguments),
      inspector_(inspector),
      onChip_(executable, arguments.words),
      memory_(arguments, onChip_),
      registers_(executable.program.registers),
      taints_(executable, registers_),
      reached_(executable.fixedAccesses) {
  registers_[Fixed::GridX].setUniform(arguments.grid[0]);
  registers_[Fixed::GridY].setUniform(arguments.grid[1]);
  registers_[Fixed::GridZ].setUniform(arguments.grid[2]);
  registers_[Fixed::IsInspected].setUniform(inspector != nullptr ? -1 : 0);
  auto index = static_cast<int32_t>(Fixed::FirstParameter);
  for (const Word word : arguments.words) {
    registers_[index++].setUniform(word);
  }
}

void Machine::start(Coordinates id) {
  id_ = id;
  next_ = executable_.steps.data() + (next_ == nullptr ? 0 : executable_.program.entry);
  lastPolled_ = {};
  registers_[Fixed::ProgramX].setUniform(id[0]);
  registers_[Fixed::ProgramY].setUniform(id[1]);
  registers_[Fixed::ProgramZ].setUniform(id[2]);
  taints_.clear();
  if (inspector_ != nullptr) {
    onChip_.startBlock();
  }
}

Machine::Outcome Machine::resume() {
  if (inspector_ == nullptr) {
    return run<false>();
  }
  inspector_->switchTo(id_, registers_, onChip_);
  return run<true>();
}

C10_ALWAYS_INLINE void Machine::compute(const Step& step) {
  Register& result = registers_[step.result];
  const Register& a = registers_[step.operands[0]];
  const Register& b = registers_[step.operands[1]];
  const Register& c = registers_[step.operands[2]];
  if ((a.form() | b.form() | c.form()) == Register::kUniform) {
    result.setUniform(step.function.onWords(a.word(), b.word(), c.word()));
  } else if (step.shortcut == nullptr || !step.shortcut(result, a, b, c)) {
    computeLanes(step, result);
  }
}

C10_ALWAYS_INLINE void Machine::copy(const Step& step) {
  const Instruction& instruction = *step.instruction;
  Register& result = registers_[step.result];
  Register& source = registers_[step.operands[0]];
  if (result.lanes() == 1) {
    result.setUniform(source.at(instruction.operands[0].start));
    return;
  }
  const int32_t start = instruction.operands[0].start;
  const std::vector<Axis>& axes = instruction.as<Layout>().axes;
  const bool isWhole = instruction.result->lanes == result.lanes();
  if (!isWhole || !copyForm(result, source, start, axes)) {
    char* const to = result.overwrite() + (instruction.result->start * result.width());
    OPENREG_KERNEL(copyLanes)(to, source.read(start), result.width(), axes);
  }
}

C10_ALWAYS_INLINE bool Machine::anyLaneIs(bool truth, const Operand& mask) {
  Register& source = registers_[mask];
  if (source.form() == Register::kUniform) {
    return (source.word() != 0) == truth;
  }
  if (source.form() == Register::kBox && mask.lanes == source.lanes()) {
    return true;
  }
  return OPENREG_KERNEL(hasLaneThatIs)(truth, registers_.read<int32_t>(mask), mask.lanes);
}

bool Machine::jumps(const Step& step) {
  Register& mask = registers_[step.operands[0]];
  if (mask.form() == Register::kUniform) {
    return mask.word() != 0 ? step.jumpsIfAny : step.jumpsIfNone;
  }
  if (mask.form() == Register::kDense) { // Threads that have met again are often a box.
    mask.findBox();
  }
  const Operand& lanes = step.instruction->operands[0];
  if (step.jumpsUnlessAll) {
    return anyLaneIs(false, lanes);
  }
  return anyLaneIs(true, lanes) ? step.jumpsIfAny : step.jumpsIfNone;
}

C10_ALWAYS_INLINE bool Machine::loadOrStoreScalar(const Step& step) {
  const int64_t size = step.size;
  const int64_t pointer = registers_[step.operands[0]].word();
  if (registers_[step.operands[1]].word() == 0 || (pointer & (step.alignment - 1)) != 0) {
    return false;
  }
  char* const data = memory_.find(pointer, size);
  if (data == nullptr) {
    return false;
  }
  if (inspector_ != nullptr && !passesQuickly(*step.instruction, {{pointer, data, 1, 0, 1}})) {
    return false;
  }
  if (step.kind == Step::Kind::Load) {
    registers_[step.result].setUniform(loadWord(data, size));
  } else {
    storeWord(data, size, registers_[step.operands[2]].word());
  }
  return true;
}

template <bool kIsInspected>
C10_ALWAYS_INLINE void Machine::loadOrStoreFixed(const Step& step) {
  Reached& reached = reached_[step.fixedAccess];
  if (kIsInspected || !reached.isKnown) {
    reachFixed(step, reached);
  }
  if (reached.row == nullptr) {
    moveTiles(step, reached.tiles);
  } else if (step.kind == Step::Kind::Load) {
    registers_[step.result].borrow(reached.row);
  } else {
    std::memcpy(reached.row, registers_[step.operands[2]].read(), reached.bytes);
  }
}

template <bool kIsInspected>
Machine::Outcome Machine::run() {
  const Step* const first = executable_.steps.data();
  const Step* next = next_;
  int iterations = 0;
  Polls polls;
  while (true) {
    const Step& step = *next++;
    switch (step.kind) {
      case Step::Kind::Scalar:
        registers_[step.result].setWord(step.function.onWords(
            registers_[step.operands[0]].word(), registers_[step.operands[1]].word(),
            registers_[step.operands[2]].word()));
        if constexpr (kIsInspected) {
          taints_.follow(step);
        }
        break;
      case Step::Kind::Lanewise:
        compute(step);
        if constexpr (kIsInspected) {
          taints_.follow(step);
        }
        break;
      case Step::Kind::Load:
      case Step::Kind::Store:
        if (step.fixedAccess >= 0) {
          loadOrStoreFixed<kIsInspected>(step);
        } else if (registers_[step.operands[0]].lanes() != 1 || !loadOrStoreScalar(step)) {
          loadOrStore(step);
        }
        break;
      case Step::Kind::Move:
        registers_[step.result].setWord(registers_[step.operands[0]].word());
        if constexpr (kIsInspected) {
          taints_.follow(step);
        }
        break;
      case Step::Kind::Copy:
        copy(step);
        if constexpr (kIsInspected) {
          taints_.follow(step);
        }
        break;
      case Step::Kind::Jump:
        if (kIsInspected && taints_.isActive()) {
          inspector_->checkBranch(*step.instruction, taints_);
        }
        if (jumps(step)) {
          next = first + step.target;
          if (next <= &step && ++iterations == kIterationsInATurn) {
            next_ = next;
            return Outcome::Paused;
          }
        }
        break;
      case Step::Kind::Other:
        next_ = next;
        if (runOther(step, polls)) {
          const bool isRepeat = std::exchange(lastPolled_, polls.range) == polls.range;
          return isRepeat ? Outcome::Waiting : Outcome::Paused;
        }
        break;
      case Step::Kind::Return:
        return Outcome::Finished;
    }
  }
}

bool Machine::evaluate(const Step& step) {
  if (step.instruction->op == Op::Copy) {
    copy(step);
  } else if (step.kind == Step::Kind::Other) {
    computeOverBlock(step);
  } else {
    compute(step);
  }
  return step.mayTaint && taints_.givesRise(step);
}

C10_ALWAYS_INLINE void Machine::computeLanes(const Step& step, Register& result) {
  if (step.function.onBlocks == nullptr) {
    computeLanesOneByOne(step, result);
  } else {
    const auto chunksOf = [&](size_t i) {
      return registers_[step.operands[i]].chunks(step.starts[i]);
    };
    const std::array chunks{chunksOf(0), chunksOf(1), chunksOf(2)};
    step.function.onBlocks(result.overwrite(), chunks.data(), step.neededLanes);
  }
  result.settle();
}

void Machine::computeLanesOneByOne(const Step& step, Register& result) {
  const std::vector<Operand>& operands = step.instruction->operands;
  fillLanes(result, step.neededLanes, [&](int32_t lane) {
    const Word first = registers_.at(operands.front(), lane);
    return step.function.onWords(first, registers_.at(operands.back(), lane), 0);
  });
}

bool Machine::runOther(const Step& step, Polls& polls) {
  const Instruction& instruction = *step.instruction;
  switch (instruction.op) {
    case Op::Atomic:
      if (!updateAtomically(step) && instruction.result) {
        const int64_t pointer = registers_.at(instruction.operands[0], 0);
        polls.range = {std::min(polls.range.first, pointer), std::max(polls.range.second, pointer)};
        polledValue_ = registers_.at(*instruction.result, 0);
        ++polls.count;
      }
      return polls.count == kPollsInATurn;
    case Op::Assert:
      checkAssertion(instruction);
      return false;
    case Op::Expect:
      if (inspector_ != nullptr && anyLaneIs(false, instruction.operands[0])) {
        inspector_->reportUnexpected(instruction, registers_, taints_);
      }
      return false;
    case Op::Barrier:
    case Op::WarpBarrier:
      if (inspector_ != nullptr) {
        inspector_->synchronize(instruction);
      }
      return false;
    case Op::Printf:
      printFormatted(instruction, registers_, memory_, executable_.program.threadCount());
      return false;
    case Op::Print:
      print(instruction, registers_, id_);
      return false;
    default:
      computeOverBlock(step);
      if (inspector_ != nullptr) {
        taints_.follow(step);
      }
      return false;
  }
}

void Machine::computeOverBlock(const Step& step) {
  const Instruction& instruction = *step.instruction;
  const std::vector<Operand>& operands = instruction.operands;
  Register& result = registers_[step.result];
  const int32_t lanes = result.lanes();
  switch (instruction.op) {
    case Op::Range: {
      const Word first = registers_.at(operands[0], 0);
      if (!result.setRamp({first, 0, 1, 1, lanes})) {
        fillLanes(result, lanes, [&](int32_t lane) { return first + lane; });
      }
      break;
    }
    case Op::Gather: {
      const auto* const indices = registers_.read<uint32_t>(operands[1]);
      const auto count = static_cast<uint32_t>(operands[0].lanes);
      const auto gather = [&](const auto* from) {
        fillLanes(result, step.neededLanes, [&](int32_t lane) {
          return from[indices[lane] < count ? indices[lane] : indices[lane] % count];
        });
      };
      if (result.width() == sizeof(int32_t)) {
        gather(registers_.read<int32_t>(operands[0]));
      } else {
        gather(registers_.read<int64_t>(operands[0]));
      }
      break;
    }
    case Op::Histogram: {
      auto* const bins = reinterpret_cast<int32_t*>(result.overwrite());
      std::fill_n(bins, lanes, 0);
      for (const int32_t bin :
           std::span(registers_.read<int32_t>(operands[0]), operands[0].lanes)) {
        if (bin >= 0 && bin < lanes) {
          ++bins[bin];
        }
      }
      break;
    }
    case Op::Dot:
      OPENREG_KERNEL(multiplyBlocks)(
          result.overwrite(),
          {registers_.read(operands[0]), registers_.read(operands[1]),
           registers_.read(operands[2])},
          instruction.type, lanes, instruction.as<Product>());
      break;
    case Op::Reduce:
      step.function.fold(
          result.overwrite(), registers_.read(operands[0]), lanes, instruction.as<Reduction>());
      break;
    case Op::Clock:
      result.setUniform(
          std::chrono::steady_clock::now().time_since_epoch() / std::chrono::nanoseconds(1));
      break;
    default: { // It is lanewise, with another rounding than the usual.
      static constexpr std::array kModes{FE_TONEAREST, FE_TOWARDZERO, FE_DOWNWARD, FE_UPWARD};
      std::fesetround(kModes[static_cast<size_t>(instruction.rounding)]);
      compute(step);
      std::fesetround(FE_TONEAREST);
    }
  }
  result.settle();
}

void Machine::checkAssertion(const Instruction& instruction) {
  if (!anyLaneIs(false, instruction.operands[0])) {
    return;
  }
  int32_t lane = 0;
  while (registers_.at(instruction.operands[0], lane) != 0) {
    ++lane;
  }
  const Program& program = executable_.program;
  throw Fault(
      cuda_mode::kAssertCode, cuda_mode::kAssertSummary,
      c10::str(
          program.name, "'s ", describe(program, {id_, lane}), ", at ", instruction.line,
          ": Assertion `", instruction.as<Message>().text, "` failed."));
}

void Machine::stopInspecting() {
  inspector_ = nullptr;
  taints_.clear();
}

std::string Machine::describePlace() const {
  const Step* const last = std::max(next_, executable_.steps.data() + 1) - 1;
  const Program& program = executable_.program;
  return c10::str(program.name, "'s ", describe(program, {id_}), ", at ", last->instruction->line);
}

} // namespace openreg::machine
