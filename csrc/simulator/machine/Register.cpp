#include "simulator/machine/Register.h"

#include <algorithm>
#include <cstring>
#include <functional>
#include <numeric>

namespace openreg::machine {

using native::hostIsa;
using native::Isa;

bool Box::regroup(int64_t count) {
  const auto length = static_cast<int32_t>(count);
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
    const Axis all{lanes_, 1};
    OPENREG_KERNEL(copyLanes)(overwrite(), other.data_, width_, {&all, 1});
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
    written_ = data_ == own_ ? lanes_ : 0;
  }
}

void Register::findBox() {
  const auto hasLane = OPENREG_KERNEL(hasLaneThatIs);
  const std::span mask(read<int32_t>(), lanes_);
  if (!hasLane(true, mask.data(), lanes_)) {
    setUniform(0);
    return;
  }
  const auto left = std::ranges::find_if(mask, std::identity());
  const auto right = std::find_if(mask.rbegin(), mask.rend(), std::identity()).base();
  const auto laneOf = [&](auto place) { return static_cast<int32_t>(place - mask.begin()); };
  if (!hasLane(false, &*left, laneOf(right) - laneOf(left))) {
    setBox({1, lanes_, 0, 1, laneOf(left), laneOf(right)});
  }
}

void Register::writeOut(int32_t count) {
  const auto write = OPENREG_KERNEL(writeRamp);
  if (form_ == kUniform) {
    write(own_, width_, word_, {1, 0}, {count, 0});
  } else if (form_ == kRamp) {
    write(own_, width_, ramp_.first, {ramp_.rows, ramp_.rowStep}, {ramp_.columns, ramp_.step});
  } else {
    std::memset(own_, 0, int64_t{lanes_} * width_);
    for (int64_t row = box_.top; row < box_.bottom; ++row) {
      char* const first = own_ + (((row * box_.columns) + box_.left) * width_);
      std::memset(first, 0xFF, int64_t{box_.right - box_.left} * width_);
    }
  }
  data_ = own_;
  written_ = count;
}

Registers::Registers(std::span<const RegisterType> types) {
  const auto linesOf = [](const RegisterType& type) -> size_t {
    const int64_t chunks = (type.lanes + kChunk - 1) / kChunk;
    return chunks * kChunk * type.width / sizeof(CacheLine);
  };
  std::vector<size_t> starts(types.size() + 1); // By storage.
  for (const RegisterType& type : types) {
    starts[type.storage + 1] = std::max(starts[type.storage + 1], linesOf(type));
  }
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  // The last chunk of an operand that starts within a register may reach into the next.
  storage_ =
      std::make_unique_for_overwrite<CacheLine[]>(starts.back() + linesOf({1, sizeof(Word)}));
  all_.reserve(types.size());
  for (const RegisterType& type : types) {
    all_.emplace_back(type, storage_[starts[type.storage]].bytes.data());
  }
}

} // namespace openreg::machine
