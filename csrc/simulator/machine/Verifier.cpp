#include <c10/util/Exception.h>

#include <algorithm>
#include <utility>

#include "simulator/machine/Program.h"

namespace openreg::machine {
namespace {

class Verifier {
 public:
  Verifier(const Program& program, const Instruction& instruction)
      : program_(program), instruction_(instruction), operands_(instruction.operands) {}

  void run() const {
    const Operation& row = rowOf(instruction_.op);
    require(isIn(instruction_.type, row.types), "it does not take that type");
    const auto count = std::ranges::find(row.operands, Lane::None) - row.operands.begin();
    require(std::ssize(operands_) == count, "it has the wrong count of operands");
    for (size_t i = 0; i < operands_.size(); ++i) {
      checkOperand(operands_[i], row.operands[i]);
    }
    checkResult(row);
    checkLanes();
  }

 private:
  void require(bool holds, const char* complaint) const {
    TORCH_CHECK_VALUE(
        holds, "The machine refuses `", disassemble(instruction_), "` in ", program_.name, ": ",
        complaint, ".");
  }

  template <typename Attributes>
  const Attributes& attributes() const {
    require(std::holds_alternative<Attributes>(instruction_.attributes), "it lacks its attributes");
    return instruction_.as<Attributes>();
  }

  int32_t lanesInRegister(const Operand& operand) const {
    return program_.registers[operand.index].lanes;
  }

  bool isWhole(const Operand& operand) const {
    return operand.lanes == lanesInRegister(operand);
  }

  void checkOperand(const Operand& operand, Lane lane) const {
    require(
        operand.index >= 0 && operand.index < std::ssize(program_.registers),
        "there is no such register");
    require(
        program_.registers[operand.index].width == widthOf(lane, instruction_.type),
        "a register's lanes have the wrong width");
    require(
        operand.start >= 0 && operand.lanes > 0 &&
            operand.lanes <= lanesInRegister(operand) - operand.start,
        "an operand goes past its register");
  }

  void checkResult(const Operation& row) const {
    const std::optional<Operand>& result = instruction_.result;
    if (!result) {
      require(row.result == Lane::None || instruction_.op == Op::Atomic, "it needs a result");
      return;
    }
    require(row.result != Lane::None, "it has no result");
    checkOperand(*result, row.result);
    require(isWhole(*result) || instruction_.op == Op::Copy, "its result is part of a register");
    require(
        std::ranges::count(operands_, result->index, &Operand::index) == 0,
        "its result is an operand");
  }

  /// Each has that many lanes, or is a register of one.
  void requireBlocksOrScalars(int32_t lanes) const {
    for (const Operand& operand : operands_) {
      require(
          operand.lanes == lanes || lanesInRegister(operand) == 1, "its operands differ in size");
    }
  }

  void checkLanes() const {
    const int32_t lanes = instruction_.result ? instruction_.result->lanes : 0;
    switch (instruction_.op) {
      case Op::Range:
        return requireBlocksOrScalars(1);
      case Op::Copy:
        return checkCopy();
      case Op::Gather:
        return require(operands_[1].lanes == lanes, "it needs an index for each lane");
      case Op::Dot:
        return checkProduct();
      case Op::Reduce:
        return checkReduction();
      case Op::Load:
      case Op::Store:
      case Op::Atomic:
        return checkAccess();
      case Op::Jump:
      case Op::JumpIfAny:
      case Op::JumpIfNone:
      case Op::JumpUnlessAll:
        return checkJump();
      case Op::Assert:
      case Op::Expect:
        attributes<Message>();
        return requireBlocksOrScalars(operands_[0].lanes);
      case Op::Print:
        return checkPrint();
      case Op::Printf:
      case Op::WarpBarrier:
        return checkThreads();
      case Op::Barrier:
      case Op::Histogram:
      case Op::Return:
      case Op::Clock:
        return;
      default:
        return requireBlocksOrScalars(lanes);
    }
  }

  void checkCopy() const {
    int64_t lanes = 1;
    int64_t lowest = operands_[0].start;
    int64_t highest = lowest;
    for (const auto& [size, stride] : attributes<Layout>().axes) {
      require(size > 0, "an axis is empty");
      lanes *= size;
      (stride < 0 ? lowest : highest) += (size - 1) * stride;
    }
    require(!attributes<Layout>().axes.empty(), "it has no axis");
    require(lanes == instruction_.result->lanes, "its axes do not fill its result");
    require(lowest >= 0 && highest < lanesInRegister(operands_[0]), "it reads past its register");
  }

  void checkProduct() const {
    const auto [rows, depth, columns] = attributes<Product>();
    require(rows > 0 && depth > 0 && columns > 0, "a matrix is empty");
    const int64_t lanes = instruction_.result->lanes;
    const int64_t batch = lanes / (rows * columns);
    require(
        lanes == batch * rows * columns && operands_[0].lanes == batch * rows * depth &&
            operands_[1].lanes == batch * depth * columns && operands_[2].lanes == lanes,
        "its operands are not of those shapes");
  }

  void checkReduction() const {
    const auto [combiner, size, stride] = attributes<Reduction>();
    static constexpr std::array kCombiners{Op::Add,      Op::Min, Op::Max, Op::MinOrNan,
                                           Op::MaxOrNan, Op::And, Op::Or,  Op::Xor};
    require(
        std::ranges::count(kCombiners, combiner) > 0 &&
            isIn(instruction_.type, rowOf(combiner).types),
        "it cannot fold with that operation");
    const int64_t lanes = instruction_.result->lanes;
    require(
        stride > 0 && lanes % stride == 0 && operands_[0].lanes == lanes * size,
        "its operand is not of that shape");
  }

  void checkAccess() const {
    const int32_t lanes = operands_[0].lanes;
    requireBlocksOrScalars(lanes);
    require(isWhole(operands_[0]) && isWhole(operands_[1]), "it needs whole registers");
    require(
        !instruction_.result || instruction_.result->lanes == lanes, "its result differs in size");
    require(
        instruction_.op != Op::Store || operands_[2].lanes == lanes,
        "it needs a value for each lane");
    require(instruction_.op != Op::Store || isWhole(operands_[2]), "it needs whole registers");
    if (instruction_.op == Op::Atomic && attributes<Update>().combiner) {
      const Op combiner = *attributes<Update>().combiner;
      require(
          isLanewise(combiner) && rowOf(combiner).result == Lane::Own &&
              isIn(computingTypeOf(instruction_.type), rowOf(combiner).types),
          "it cannot update with that operation");
    }
  }

  void checkThreads() const {
    for (const Operand& operand : operands_) {
      require(
          operand.lanes >= program_.threadCount() || lanesInRegister(operand) == 1,
          "it needs a lane for each thread");
    }
  }

  void checkJump() const {
    const int32_t target = attributes<Target>().index;
    require(target >= 0 && target < std::ssize(program_.instructions), "it jumps to nowhere");
  }

  void checkPrint() const {
    int64_t lanes = 1;
    for (const int64_t size : attributes<Format>().shape) {
      lanes *= std::max<int64_t>(size, 0);
    }
    require(lanes == operands_[0].lanes, "its operand is not of that shape");
  }

  const Program& program_;
  const Instruction& instruction_;
  const std::vector<Operand>& operands_;
};

} // namespace

void verify(const Program& program) {
  const size_t filled = static_cast<size_t>(Fixed::FirstParameter) + program.parameters.size();
  TORCH_CHECK_VALUE(
      program.registers.size() >= filled, program.name, " lacks registers for its parameters.");
  for (const RegisterType& each : program.registers) {
    TORCH_CHECK_VALUE(
        each.lanes > 0 && (each.width == 4 || each.width == 8) && each.storage >= 0 &&
            each.storage < std::ssize(program.registers),
        program.name, " has a register of ", each.lanes, " lanes of ", each.width, " bytes.");
  }
  TORCH_CHECK_VALUE(
      !program.instructions.empty() && program.instructions.back().op == Op::Return, program.name,
      " does not end with Return.");
  for (const Array& each : program.arrays) {
    const size_t words =
        each.space == Space::Parameter ? each.firstParameter + ((each.size + 7) / 8) : 0;
    TORCH_CHECK_VALUE(
        each.offset >= 0 && (each.offset | each.address) % 16 == 0 && each.count > 0 &&
            each.size >= 0 && each.size <= each.stride && words <= program.parameters.size(),
        program.name, " has misplaced its array ", each.name, ".");
  }
  for (const Instruction& instruction : program.instructions) {
    Verifier(program, instruction).run();
  }
}

} // namespace openreg::machine
