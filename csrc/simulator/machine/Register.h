/// Note [Forms]
///
/// Most of a kernel's integers are indices, which rise evenly from lane to lane, and most of its
/// masks cut off the end of a row or a column. A register keeps such a block as a few numbers, and
/// Shortcuts.h computes with those. So an address costs the same for any count of lanes, and an
/// access knows its tile without looking at them. The lanes are written out only for an operation
/// that has no shortcut. A form never changes a result.
#pragma once

#include <c10/macros/Macros.h>

#include <algorithm>
#include <memory>

#include "simulator/machine/Lanes.h"

namespace openreg::machine {

/// Integers in rows of equal length: a lane is `first + row * rowStep + column * step`.
struct Ramp {
  int64_t first;
  int64_t rowStep;
  int64_t step;
  int64_t rows;
  int64_t columns;

  /// The same lanes in rows of `length`, if they can be put so.
  bool regroup(int64_t length) {
    if (columns != length && rows == 1 && columns % length == 0) {
      *this = {first, step * length, step, columns / length, length};
    }
    return columns == length;
  }
};

/// A mask in rows of equal length, which is true from `top` and `left` to before `bottom` and
/// `right`.
struct Box {
  int32_t rows;
  int32_t columns;
  int32_t top;
  int32_t bottom;
  int32_t left;
  int32_t right;

  bool regroup(int64_t count);
};

class alignas(64) Register {
 public:
  /// Each has a bit of its own, so that one test tells whether all operands are uniform.
  enum Form : std::uint8_t { kUniform = 0, kRamp = 1, kBox = 2, kDense = 4 };

  /// `data` has room for the lanes, up to a whole chunk.
  Register(const RegisterType& type, char* data)
      : word_(type.initial),
        width_(static_cast<uint8_t>(type.width)),
        lanes_(type.lanes),
        data_(data),
        own_(data) {}

  Form form() const {
    return form_;
  }
  int32_t lanes() const {
    return lanes_;
  }
  int64_t width() const {
    return width_;
  }

  // Each of these needs its form. A register of one lane is always uniform.
  Word word() const {
    return word_;
  }
  const Box& box() const {
    return box_;
  }

  // These need a ramp, or a uniform register, which is given `lanes` lanes.
  bool isRampOrUniform() const {
    return form_ <= kRamp;
  }
  Ramp ramp(int32_t lanes) const {
    return form_ == kRamp ? ramp_ : Ramp{word_, 0, 0, 1, lanes};
  }
  int64_t lowest() const {
    return form_ == kRamp ? lowest_ : word_;
  }
  int64_t highest() const {
    return form_ == kRamp ? highest_ : word_;
  }

  void setUniform(Word word) {
    word_ = word;
    form_ = kUniform;
    written_ = 0;
  }

  /// The same for a register of one lane.
  void setWord(Word word) {
    word_ = word;
    written_ = 0;
  }

  /// Returns false, and changes nothing, if a lane would overflow.
  bool setRamp(Ramp ramp);
  /// The same for `ramp + amount`, which is the commonest of all.
  bool setShifted(const Register& ramp, int64_t amount) {
    int64_t lowest = 0;
    int64_t highest = 0;
    if (__builtin_add_overflow(ramp.lowest_, amount, &lowest) ||
        __builtin_add_overflow(ramp.highest_, amount, &highest) || !holds(lowest, highest)) {
      return false;
    }
    const Ramp& from = ramp.ramp_;
    keepRamp(
        {from.first + amount, from.rowStep, from.step, from.rows, from.columns}, lowest, highest);
    return true;
  }
  void setBox(Box box);

  /// Takes the values of a register that is uniform or has as many lanes.
  void assign(const Register& other);

  /// Where to write all of the lanes, or to go on writing them. `settle` has to follow.
  char* overwrite() {
    form_ = kDense;
    written_ = lanes_;
    data_ = own_;
    return own_;
  }
  /// Has memory stand for its lanes, which spares a load its copy. A chunk after them is readable.
  void borrow(const char* lanes) {
    overwrite();
    data_ = lanes;
  }
  void settle() {
    if (lanes_ == 1) {
      setUniform(at(0));
    }
  }

  /// All the lanes, written out.
  template <typename T = char>
  const T* read(int32_t start = 0) {
    if (written_ < lanes_) {
      writeOut(lanes_);
    }
    return reinterpret_cast<const T*>(data_ + (int64_t{start} * width_));
  }

  Chunks chunks(int32_t start) {
    if (form_ != kUniform) {
      return {read(start), int64_t{kChunk} * width_};
    }
    if (written_ < kChunk) {
      writeOut(kChunk);
    }
    return {data_, 0};
  }

  /// One lane, in any form. A register of one lane gives that for any index.
  Word at(int64_t lane) {
    if (form_ == kUniform) {
      return word_;
    }
    return width_ == sizeof(int32_t) ? read<int32_t>()[lane] : read<int64_t>()[lane];
  }

  /// Makes a dense block of integers a ramp, or uniform, if it happens to be one.
  void findRamp();
  /// The same for a mask whose true lanes happen to be neighbours.
  void findBox();

 private:
  bool holds(int64_t lowest, int64_t highest) const {
    return width_ == sizeof(int64_t) || (lowest >= INT32_MIN && highest <= INT32_MAX);
  }
  void keepRamp(const Ramp& ramp, int64_t lowest, int64_t highest) {
    form_ = kRamp;
    written_ = 0;
    ramp_ = ramp;
    lowest_ = lowest;
    highest_ = highest;
  }
  void writeOut(int32_t count);

  Word word_;
  int32_t written_ = 0; ///< How many of the first lanes `data_` holds.
  Form form_ = kUniform;
  uint8_t width_;
  int32_t lanes_;
  const char* data_; ///< Its own, unless it has borrowed the lanes.
  char* own_;
  int64_t lowest_ = 0;
  int64_t highest_ = 0;
  union {
    Ramp ramp_{};
    Box box_;
  };
};

// Inline, so that the ramp never passes through memory.
C10_ALWAYS_INLINE bool Register::setRamp(Ramp ramp) {
  const auto isTooLong = [](int64_t step) { return step < -kLongestStep || step > kLongestStep; };
  if (ramp.columns == 1) {
    ramp = {ramp.first, 0, ramp.rows == 1 ? 0 : ramp.rowStep, 1, ramp.rows};
  }
  if (isTooLong(ramp.step) || (ramp.rows > 1 && isTooLong(ramp.rowStep))) {
    return false;
  }
  if (ramp.rows == 1 || ramp.rowStep == ramp.step * ramp.columns) {
    ramp = {ramp.first, 0, ramp.step, 1, lanes_};
  }
  const int64_t across = ramp.step * (ramp.columns - 1);
  const int64_t down = ramp.rowStep * (ramp.rows - 1);
  const int64_t fall = std::min<int64_t>(across, 0) + std::min<int64_t>(down, 0);
  const int64_t rise = std::max<int64_t>(across, 0) + std::max<int64_t>(down, 0);
  int64_t lowest = 0;
  int64_t highest = 0;
  if (__builtin_add_overflow(ramp.first, fall, &lowest) ||
      __builtin_add_overflow(ramp.first, rise, &highest)) {
    return false;
  }
  if (!holds(lowest, highest)) {
    return false;
  }
  if (lowest == highest) {
    setUniform(ramp.first);
  } else {
    keepRamp(ramp, lowest, highest);
  }
  return true;
}

/// The registers that a program has to itself.
class Registers {
 public:
  explicit Registers(std::span<const RegisterType> types);

  Register& operator[](int32_t index) {
    return all_[index];
  }
  Register& operator[](Fixed which) {
    return all_[static_cast<size_t>(which)];
  }
  Register& operator[](const Operand& operand) {
    return all_[operand.index];
  }

  Word at(const Operand& operand, int64_t lane) {
    return all_[operand.index].at(operand.start + lane);
  }

  template <typename T = char>
  const T* read(const Operand& operand) {
    return all_[operand.index].read<T>(operand.start);
  }

 private:
  struct alignas(64) CacheLine {
    std::array<char, 64> bytes;
  };

  std::unique_ptr<CacheLine[]> storage_;
  std::vector<Register> all_;
};

} // namespace openreg::machine
