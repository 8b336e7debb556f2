#include "simulator/machine/Register.h"

#include <algorithm>
#include <cstring>
#include <utility>

namespace openreg::machine {

using native::hostIsa;
using native::Isa;

bool Box::regroup(int32_t length) {
  if (columns == length || rows != 1 || columns % length != 0) {
    return columns == length;
  }
  const int32_t row = left / length;
  if (left % length == 0 && right % length == 0) {
    *this = {columns / length, length, row, right / length, 0, length};
  } else if ((right - 1) / length == row) {
    *this = {columns / length, length, row, row + 1, left % length, right - (row * length)};
  }
  return columns == length;
}

bool Register::setRamp(Ramp ramp) {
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
  if (width_ == sizeof(int32_t) &&
      !(std::in_range<int32_t>(lowest) && std::in_range<int32_t>(highest))) {
    return false;
  }
  setUniform(ramp.first);
  if (lowest != highest) {
    form_ = kRamp;
    ramp_ = ramp;
    lowest_ = lowest;
    highest_ = highest;
  }
  return true;
}

void Register::setBox(Box box) {
  if (box.top >= box.bottom || box.left >= box.right) {
    setUniform(0);
    return;
  }
  if (box.left == 0 && box.right == box.columns) {
    box = {1, lanes_, 0, 1, box.top * box.columns, box.bottom * box.columns};
  }
  setUniform(-1);
  if (box.left != 0 || box.right != lanes_) {
    form_ = kBox;
    box_ = box;
  }
}

void Register::assign(const Register& other) {
  if (other.form_ == kDense) {
    std::memcpy(overwrite(), other.data_, int64_t{lanes_} * width_);
    return;
  }
  setUniform(other.word_);
  form_ = other.form_;
  if (form_ == kRamp) {
    ramp_ = other.ramp_;
    lowest_ = other.lowest_;
    highest_ = other.highest_;
  } else if (form_ == kBox) {
    box_ = other.box_;
  }
}

void Register::findRamp() {
  const auto bits = [&](int32_t lane) { return static_cast<uint64_t>(at(lane)); };
  const uint64_t step = bits(1) - bits(0);
  for (int32_t lane = 2; lane < lanes_; ++lane) {
    if (bits(lane) - bits(lane - 1) != step) {
      return;
    }
  }
  if (setRamp({at(0), 0, static_cast<int64_t>(step), 1, lanes_})) {
    written_ = lanes_;
  }
}

void Register::writeOut(int32_t count) {
  const auto write = OPENREG_KERNEL(writeRamp);
  if (form_ == kUniform) {
    write(data_, width_, word_, {1, 0}, {count, 0});
  } else if (form_ == kRamp) {
    write(data_, width_, ramp_.first, {ramp_.rows, ramp_.rowStep}, {ramp_.columns, ramp_.step});
  } else {
    std::memset(data_, 0, int64_t{lanes_} * width_);
    for (int64_t row = box_.top; row < box_.bottom; ++row) {
      char* const first = data_ + (((row * box_.columns) + box_.left) * width_);
      std::memset(first, 0xFF, int64_t{box_.right - box_.left} * width_);
    }
  }
  written_ = count;
}

Registers::Registers(std::span<const RegisterType> types) {
  const auto linesOf = [](const RegisterType& type) {
    const int64_t chunks = (type.lanes + kChunk - 1) / kChunk;
    return chunks * kChunk * type.width / sizeof(CacheLine);
  };
  // The last chunk of an operand that starts within a register may reach into the next.
  size_t lines = linesOf({1, sizeof(Word)});
  for (const RegisterType& type : types) {
    lines += linesOf(type);
  }
  storage_ = std::make_unique_for_overwrite<CacheLine[]>(lines);
  all_.reserve(types.size());
  CacheLine* next = storage_.get();
  for (const RegisterType& type : types) {
    all_.emplace_back(type, next->bytes.data());
    next += linesOf(type);
  }
}

} // namespace openreg::machine
