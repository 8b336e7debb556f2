#include "simulator/machine/Specializer.h"

#include <algorithm>

#include "simulator/machine/Grid.h"
#include "simulator/machine/Pruning.h"

namespace openreg::machine {
namespace {

// Writing an instruction takes about as long as running it a hundred times.
constexpr int64_t kFewestPrograms = 256;
constexpr int64_t kInstructionsForAProgram = 2;
constexpr int64_t kMostInstructions = 8192;
constexpr int64_t kMostBytes = int64_t{8} << 20U; // Of the prologue's registers.

/// What a register's lanes depend on. An instruction's result has the latest of its operands'.
enum class Dependence : std::uint8_t {
  Launch, ///< Only the arguments.
  Program, ///< Also the program's coordinates, so the sample's lanes are known.
  Memory,
};

struct RegisterState {
  Dependence dependence = Dependence::Memory;
  int32_t holder = 0; ///< The register that has its lanes on the path.
  bool isWrittenOnPath = false;
};

/// Appends instructions whose jumps count from `base`.
void append(std::vector<Instruction>& to, std::vector<Instruction> part, size_t base) {
  for (Instruction& each : part) {
    if (auto* const target = std::get_if<Target>(&each.attributes)) {
      target->index += static_cast<int32_t>(base);
    }
    to.push_back(std::move(each));
  }
}

class Specializer {
 public:
  Specializer(const Executable& executable, const Arguments& arguments, bool isInspected)
      : executable_(executable),
        isInspected_(isInspected),
        program_(executable.program),
        sample_(executable, arguments, nullptr),
        states_(program_.registers.size()),
        owners_(program_.registers.size(), -1) {
    // A program in the middle is more typical than one at an edge.
    const auto [x, y, z] = arguments.grid;
    sample_.start({x / 2, y / 2, z / 2});
    sample_.registers()[Fixed::IsInspected].setUniform(isInspected ? -1 : 0);
    findFirstStates(arguments.grid);
    for (size_t i = 0; i < program_.instructions.size(); ++i) {
      program_.instructions[i].original = &executable.program.instructions[i];
    }
  }

  Program run(int64_t budget) && {
    int32_t next = 0;
    for (int64_t walked = 0; executable_.steps[next].kind != Step::Kind::Return; ++walked) {
      const int64_t spent = walked + std::ssize(exits_);
      if (spent > budget || bytes_ > kMostBytes || loopsOnMemory(next)) {
        path_.push_back(jump(Op::Jump, {}, addExit(next), next));
        return assemble();
      }
      const Step& step = executable_.steps[next];
      if (step.kind == Step::Kind::Jump) {
        next = followJump(next);
      } else {
        follow(step);
        ++next;
      }
    }
    for (int32_t index = 0; index < std::ssize(states_); ++index) {
      if (program_.registers[index].isKept) {
        restore(index, path_, next);
      }
    }
    path_.push_back(executable_.program.instructions[next]);
    return assemble();
  }

 private:
  void findFirstStates(const Coordinates& grid) {
    std::vector<bool> isWritten(states_.size());
    for (const Instruction& each : executable_.program.instructions) {
      if (each.result) {
        isWritten[each.result->index] = true;
      }
    }
    for (int32_t index = 0; index < std::ssize(states_); ++index) {
      const RegisterType type = program_.registers[index];
      if (type.isKept) {
        states_[index] = {Dependence::Launch, addRegister(type)};
        owners_[type.storage] = index;
      } else {
        states_[index] = {isWritten[index] ? Dependence::Memory : Dependence::Launch, index};
      }
    }
    for (size_t axis = 0; axis < grid.size(); ++axis) {
      if (grid[axis] > 1) {
        states_[static_cast<size_t>(Fixed::ProgramX) + axis].dependence = Dependence::Program;
      }
    }
  }

  int32_t addRegister(RegisterType type) {
    const auto index = static_cast<int32_t>(program_.registers.size());
    program_.registers.push_back({type.lanes, type.width, index, type.initial});
    bytes_ += int64_t{type.lanes} * type.width;
    return index;
  }

  Dependence dependenceOf(const Instruction& instruction) const {
    Dependence latest = Dependence::Launch;
    for (const Operand& each : instruction.operands) {
      latest = std::max(latest, states_[each.index].dependence);
    }
    return latest;
  }

  bool loopsOnMemory(int32_t position) const {
    const Step& step = executable_.steps[position];
    return step.kind == Step::Kind::Jump && step.target <= position &&
        dependenceOf(*step.instruction) == Dependence::Memory;
  }

  Instruction withHolders(Instruction instruction) const {
    for (Operand& each : instruction.operands) {
      each.index = states_[each.index].holder;
    }
    return instruction;
  }

  void follow(const Step& step) {
    const Instruction& original = *step.instruction;
    if (!isInspected_ && isOnlyForSanitizer(original.op)) {
      return;
    }
    Instruction instruction = withHolders(program_.instructions[executable_.indexOf(original)]);
    instruction.isFixed = isAccess(original.op) && original.op != Op::Atomic &&
        isKnown(original.operands[0]) && isKnown(original.operands[1]);
    if (original.op == Op::Store && isKnown(original.operands[1])) {
      instruction.neededLanes = endOfTrueLanes(original.operands[1], original.operands[0].lanes);
    }
    if (!original.result) {
      path_.push_back(std::move(instruction));
      return;
    }

    const RegisterType type = program_.registers[step.result];
    const bool isWhole = original.result->lanes == type.lanes;
    Dependence dependence = Dependence::Memory;
    if (!isWhole) {
      restore(step.result, path_, executable_.indexOf(original));
    } else if (isPure(original.op)) {
      dependence = dependenceOf(original);
    }
    // A taint lasts for one program, so what gives rise to one stays on the path.
    if (dependence != Dependence::Memory && sample_.evaluate(step) && isInspected_) {
      dependence = Dependence::Program;
    }

    RegisterState& state = states_[step.result];
    state.dependence = dependence;
    owners_[type.storage] = step.result;
    if (dependence == Dependence::Launch) {
      instruction.result->index = state.holder = addRegister(type);
      prologue_.push_back(std::move(instruction));
    } else {
      state.holder = step.result;
      state.isWrittenOnPath = true;
      path_.push_back(std::move(instruction));
    }
  }

  bool isKnown(const Operand& operand) const {
    return states_[operand.index].dependence == Dependence::Launch;
  }

  int32_t endOfTrueLanes(const Operand& mask, int32_t lanes) {
    while (lanes > 0 && sample_.registers().at(mask, lanes - 1) == 0) {
      --lanes;
    }
    return lanes;
  }

  /// Gives the position at which the path goes on.
  int32_t followJump(int32_t position) {
    const Step& step = executable_.steps[position];
    const Instruction& instruction = *step.instruction;
    const Dependence dependence = dependenceOf(instruction);
    // A branch on what was loaded is most often taken by some lanes.
    const bool hasTrueLane = instruction.op == Op::Jump || dependence == Dependence::Memory ||
        sample_.jumps(step) == step.jumpsIfAny;
    if (dependence != Dependence::Launch) {
      guard(position, hasTrueLane);
    }
    return (hasTrueLane ? step.jumpsIfAny : step.jumpsIfNone) ? step.target : position + 1;
  }

  /// Past a guard that asks for all lanes or for none, the mask is the same in every program.
  void guard(int32_t position, bool hasTrueLane) {
    const Operand mask = executable_.program.instructions[position].operands[0];
    const RegisterType type = program_.registers[mask.index];
    const Register& lanes = sample_.registers()[mask];
    RegisterState& state = states_[mask.index];
    const bool isUniform = state.dependence == Dependence::Program && mask.lanes == type.lanes &&
        lanes.form() == Register::kUniform && (lanes.word() == 0 || lanes.word() == -1);
    Op op = Op::JumpIfAny;
    if (hasTrueLane) {
      op = isUniform ? Op::JumpUnlessAll : Op::JumpIfNone;
    }
    path_.push_back(jump(op, {mask}, addExit(position), position));
    if (isUniform) {
      state.dependence = Dependence::Launch;
      state.holder =
          addRegister({.lanes = type.lanes, .width = type.width, .initial = lanes.word()});
    }
  }

  Instruction jump(Op op, std::vector<Operand> operands, int32_t target, int32_t position) const {
    return {
        .op = op,
        .type = Type::I32,
        .operands = std::move(operands),
        .attributes = Target{target},
        .line = program_.instructions[position].line,
        .original = program_.instructions[position].original};
  }

  /// Gives its position among the exits.
  int32_t addExit(int32_t position) {
    const auto first = static_cast<int32_t>(exits_.size());
    for (int32_t index = 0; index < std::ssize(states_); ++index) {
      restore(index, exits_, position);
    }
    exits_.push_back(jump(Op::Jump, {}, position, position));
    return first;
  }

  /// Has a register take its lanes from its holder, unless it is dead or has them already.
  void restore(int32_t index, std::vector<Instruction>& part, int32_t position) {
    const RegisterState& state = states_[index];
    const RegisterType& type = program_.registers[index];
    if (state.holder == index || owners_[type.storage] != index) {
      return;
    }
    const Register& lanes = sample_.registers()[index];
    if (type.isKept && !state.isWrittenOnPath && lanes.form() == Register::kUniform &&
        lanes.word() == type.initial) {
      return;
    }
    part.push_back(
        {.op = Op::Copy,
         .type = type.width == sizeof(int32_t) ? Type::I32 : Type::I64,
         .result = Operand{index, 0, type.lanes},
         .operands = {{state.holder, 0, type.lanes}},
         .attributes = Layout{{{type.lanes, 1}}},
         .line = executable_.program.instructions[position].line});
  }

  Program assemble() {
    prune(path_, program_.registers);
    const size_t firstExit = prologue_.size() + path_.size();
    const size_t firstOriginal = firstExit + exits_.size();
    std::vector<Instruction> original = std::exchange(program_.instructions, std::move(prologue_));
    program_.entry = static_cast<int32_t>(program_.instructions.size());
    append(program_.instructions, std::move(path_), firstExit);
    append(program_.instructions, std::move(exits_), firstOriginal);
    append(program_.instructions, std::move(original), firstOriginal);
    return std::move(program_);
  }

  const Executable& executable_;
  bool isInspected_;
  Program program_;
  Machine sample_;
  std::vector<RegisterState> states_; ///< Of the original's registers.
  std::vector<int32_t> owners_; ///< By storage, the register that was last given a value in it.
  int64_t bytes_ = 0;
  std::vector<Instruction> prologue_;
  std::vector<Instruction> path_; ///< Its jumps count from the first exit,
  std::vector<Instruction> exits_; ///< and theirs from the original's first instruction.
};

} // namespace

std::unique_ptr<const Executable> specialize(
    const Executable& executable, const Arguments& arguments, bool isInspected) {
  const int64_t programs = countPrograms(arguments.grid);
  // Programs that wait for each other would each need the prologue's registers.
  if (programs < std::max(kFewestPrograms, std::ssize(executable.steps)) ||
      executable.synchronizes) {
    return nullptr;
  }
  const int64_t budget =
      std::min(programs, kMostInstructions / kInstructionsForAProgram) * kInstructionsForAProgram;
  return std::make_unique<const Executable>(
      Specializer(executable, arguments, isInspected).run(budget));
}

} // namespace openreg::machine
