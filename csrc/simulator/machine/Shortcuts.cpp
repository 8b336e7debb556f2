#include "simulator/machine/Shortcuts.h"

#include <algorithm>
#include <bit>

namespace openreg::machine {
namespace {

bool isUniform(const Register& which) {
  return which.form() == Register::kUniform;
}

bool holds(const Register& which, Word word) {
  return isUniform(which) && which.word() == word;
}

template <typename Shape>
C10_ALWAYS_INLINE bool groupAlike(Shape& a, Shape& b) {
  return a.columns == b.columns || a.regroup(b.columns) || b.regroup(a.columns);
}

/// Makes `a` into `a + b * factor`, unless one of its numbers overflows.
C10_ALWAYS_INLINE bool addTo(Ramp& a, Ramp b, int64_t factor) {
  const auto fits = [&](int64_t& total, int64_t term) {
    return !__builtin_mul_overflow(term, factor, &term) &&
        !__builtin_add_overflow(total, term, &total);
  };
  return groupAlike(a, b) && fits(a.first, b.first) && fits(a.rowStep, b.rowStep) &&
      fits(a.step, b.step);
}

bool setSum(Register& result, const Register& a, const Register& b, int64_t factor) {
  if (!a.isRampOrUniform() || !b.isRampOrUniform()) {
    return false;
  }
  if (int64_t amount = 0; isUniform(b)) {
    return !__builtin_mul_overflow(b.word(), factor, &amount) && result.setShifted(a, amount);
  }
  if (isUniform(a) && factor == 1) {
    return result.setShifted(b, a.word());
  }
  Ramp sum = a.ramp(result.lanes());
  return addTo(sum, b.ramp(result.lanes()), factor) && result.setRamp(sum);
}

bool setMultiple(Register& result, const Register& a, int64_t factor) {
  Ramp product{0, 0, 0, 1, result.lanes()};
  return a.isRampOrUniform() && addTo(product, a.ramp(result.lanes()), factor) &&
      result.setRamp(product);
}

/// The factor that a uniform shift stands for.
std::optional<int64_t> factorOf(const Register& shift, int64_t width) {
  if (isUniform(shift) && shift.word() >= 0 && shift.word() < (8 * width) - 1) {
    return int64_t{1} << shift.word();
  }
  return std::nullopt;
}

enum class Part : std::uint8_t { Quotient, Remainder };

bool setDivided(Register& result, const Register& a, int64_t divisor, Part part) {
  if (a.form() != Register::kRamp || a.lowest() < 0 || divisor <= 0) {
    return false;
  }
  Ramp ramp = a.ramp(result.lanes());
  const int64_t quotient = ramp.first / divisor;
  const int64_t remainder = ramp.first % divisor;
  if (a.lowest() >= ramp.first - remainder && a.highest() - (ramp.first - remainder) < divisor) {
    ramp.first = remainder;
    return result.setRamp(part == Part::Remainder ? ramp : Ramp{quotient, 0, 0, 1, result.lanes()});
  }
  // Otherwise each row has to stay within one multiple of the divisor.
  if (ramp.rows == 1 && ramp.step == 1 && divisor < ramp.columns) {
    ramp.regroup(divisor);
  }
  const int64_t last = remainder + (ramp.step * (ramp.columns - 1));
  if (ramp.rowStep % divisor != 0 || last < 0 || last >= divisor) {
    return false;
  }
  if (part == Part::Remainder) {
    return result.setRamp({remainder, 0, ramp.step, ramp.rows, ramp.columns});
  }
  return result.setRamp({quotient, ramp.rowStep / divisor, 0, ramp.rows, ramp.columns});
}

/// Among `size` numbers that go from `first` by `step`, the range of those below `limit`.
std::pair<int32_t, int32_t> rangeBelow(int64_t first, int64_t step, int32_t size, int64_t limit) {
  const auto clamp = [&](int64_t count) {
    return static_cast<int32_t>(std::clamp<int64_t>(count, 0, size));
  };
  if (step == 1) { // Spares a division.
    return {0, clamp(limit - first)};
  }
  if (step > 0) {
    return {0, clamp((limit - first + step - 1) / step)};
  }
  return {clamp((first - limit - step) / -step), size};
}

/// `a - b < limit`, which is 0 or 1.
bool setBelow(Register& result, const Register& a, const Register& b, int64_t limit) {
  if (!a.isRampOrUniform() || !b.isRampOrUniform()) {
    return false;
  }
  const auto isBelow = [&](int64_t x, int64_t y) { return limit == 0 ? x < y : x <= y; };
  if (isBelow(a.highest(), b.lowest()) || !isBelow(a.lowest(), b.highest())) {
    result.setUniform(isBelow(a.highest(), b.lowest()) ? -1 : 0);
    return true;
  }
  // The two ranges overlap, so their difference is small.
  Ramp difference = a.ramp(result.lanes());
  if (!addTo(difference, b.ramp(result.lanes()), -1) ||
      (difference.step != 0 && difference.rowStep != 0)) {
    return false;
  }
  const int64_t first = difference.first;
  const int64_t step = difference.step;
  const int64_t rowStep = difference.rowStep;
  const auto rows = static_cast<int32_t>(difference.rows);
  const auto columns = static_cast<int32_t>(difference.columns);
  Box box{rows, columns, 0, rows, 0, columns};
  if (step != 0) {
    std::tie(box.left, box.right) = rangeBelow(first, step, columns, limit);
  } else if (rowStep != 0) {
    std::tie(box.top, box.bottom) = rangeBelow(first, rowStep, rows, limit);
  } else if (first >= limit) {
    box.right = 0;
  }
  result.setBox(box);
  return true;
}

bool isNatural(const Register& which) {
  return which.isRampOrUniform() && which.lowest() >= 0;
}

bool areDisjoint(const Register& a, const Register& b) {
  return a.isRampOrUniform() && b.isRampOrUniform() &&
      (a.highest() < b.lowest() || b.highest() < a.lowest());
}

bool setIntersection(Register& result, const Register& a, const Register& b) {
  if (holds(b, -1) || holds(b, 0)) {
    result.assign(b.word() == 0 ? b : a);
    return true;
  }
  if (isUniform(b) && b.word() > 0 && std::has_single_bit(static_cast<uint64_t>(b.word()) + 1)) {
    return b.word() < kLongestStep && setDivided(result, a, b.word() + 1, Part::Remainder);
  }
  if (a.form() != Register::kBox || b.form() != Register::kBox) {
    return false;
  }
  Box x = a.box();
  Box y = b.box();
  if (!groupAlike(x, y)) {
    return false;
  }
  result.setBox(
      {x.rows, x.columns, std::max(x.top, y.top), std::min(x.bottom, y.bottom),
       std::max(x.left, y.left), std::min(x.right, y.right)});
  return true;
}

bool isInterval(const Register& which) {
  return which.form() == Register::kBox && which.box().rows == 1;
}

bool setUnion(Register& result, const Register& a, const Register& b) {
  if (holds(b, -1) || holds(b, 0)) {
    result.assign(b.word() == 0 ? a : b);
    return true;
  }
  // Compilers write a sum as `or` where no bit is in both terms.
  if (isUniform(b) && isNatural(a) && b.word() > 0 && a.highest() < (b.word() & -b.word())) {
    return setSum(result, a, b, 1);
  }
  if (!isInterval(a) || !isInterval(b)) {
    return false;
  }
  const Box& x = a.box();
  const Box& y = b.box();
  if (x.right < y.left || y.right < x.left) {
    return false;
  }
  result.setBox({1, x.columns, 0, 1, std::min(x.left, y.left), std::max(x.right, y.right)});
  return true;
}

/// Of two intervals that share an end, as when some of a mask's lanes take a branch.
bool setSymmetricDifference(Register& result, const Register& a, const Register& b) {
  if (!isInterval(a) || !(isInterval(b) || holds(b, -1))) {
    return false;
  }
  const int32_t lanes = result.lanes();
  const Box& x = a.box();
  const Box y = isUniform(b) ? Box{1, lanes, 0, 1, 0, lanes} : b.box();
  if (x.left != y.left && x.right != y.right) {
    return false;
  }
  const auto [left, right] =
      x.left == y.left ? std::minmax(x.right, y.right) : std::minmax(x.left, y.left);
  result.setBox({1, lanes, 0, 1, left, right});
  return true;
}

/// Has a commutative operation find a uniform operand second.
template <bool (*kSet)(Register&, const Register&, const Register&)>
bool commuting(Register& result, const Register& a, const Register& b, const Register& /*c*/) {
  return isUniform(a) ? kSet(result, b, a) : kSet(result, a, b);
}

bool setProduct(Register& result, const Register& a, const Register& b) {
  return isUniform(b) && setMultiple(result, a, b.word());
}

template <bool kGreater>
bool setExtreme(Register& result, const Register& a, const Register& b) {
  if (!a.isRampOrUniform() || !b.isRampOrUniform() ||
      (a.highest() > b.lowest() && b.highest() > a.lowest())) {
    return false;
  }
  result.assign((a.highest() <= b.lowest()) == kGreater ? b : a);
  return true;
}

using In = const Register&;

Shortcut findForAnyInteger(Op op) {
  switch (op) {
    case Op::Div:
      return [](Register& result, In a, In b, In) {
        return isUniform(b) && setDivided(result, a, b.word(), Part::Quotient);
      };
    case Op::Rem:
      return [](Register& result, In a, In b, In) {
        return isUniform(b) && setDivided(result, a, b.word(), Part::Remainder);
      };
    case Op::ShiftRight:
      return [](Register& result, In a, In b, In) {
        const std::optional<int64_t> factor = factorOf(b, a.width());
        return factor && setDivided(result, a, *factor, Part::Quotient);
      };
    default:
      return nullptr;
  }
}

Shortcut findForUnsignedInteger(Op op) {
  switch (op) {
    case Op::Less:
      return [](Register& result, In a, In b, In) {
        return isNatural(a) && isNatural(b) && setBelow(result, a, b, 0);
      };
    case Op::LessOrEqual:
      return [](Register& result, In a, In b, In) {
        return isNatural(a) && isNatural(b) && setBelow(result, a, b, 1);
      };
    case Op::ToI64:
      return [](Register& result, In a, In, In) {
        return isNatural(a) && result.setRamp(a.ramp(result.lanes()));
      };
    default:
      return findForAnyInteger(op);
  }
}

template <Word kIfDisjoint>
bool setComparedForEquality(Register& result, const Register& a, const Register& b) {
  if (areDisjoint(a, b)) {
    result.setUniform(kIfDisjoint);
    return true;
  }
  // As in `thread == 0`, which is `thread <= 0`.
  if (isUniform(b) && a.isRampOrUniform() && a.lowest() == b.word()) {
    return kIfDisjoint == 0 ? setBelow(result, a, b, 1) : setBelow(result, b, a, 0);
  }
  return false;
}

Shortcut findForSignedInteger(Op op) {
  switch (op) {
    case Op::Add:
      return [](Register& result, In a, In b, In) { return setSum(result, a, b, 1); };
    case Op::Sub:
      return [](Register& result, In a, In b, In) { return setSum(result, a, b, -1); };
    case Op::Mul:
      return commuting<setProduct>;
    case Op::ShiftLeft:
      return [](Register& result, In a, In b, In) {
        const std::optional<int64_t> factor = factorOf(b, a.width());
        return factor && setMultiple(result, a, *factor);
      };
    case Op::Advance:
      return [](Register& result, In pointer, In offset, In shift) {
        const std::optional<int64_t> factor = factorOf(shift, sizeof(int64_t));
        return factor && setSum(result, pointer, offset, *factor);
      };
    case Op::ToI32:
    case Op::ToI64:
      return [](Register& result, In a, In, In) {
        return a.isRampOrUniform() && result.setRamp(a.ramp(result.lanes()));
      };
    case Op::Min:
      return commuting<setExtreme<false>>;
    case Op::Max:
      return commuting<setExtreme<true>>;
    case Op::Equal:
      return commuting<setComparedForEquality<0>>;
    case Op::NotEqual:
      return commuting<setComparedForEquality<-1>>;
    case Op::Less:
      return [](Register& result, In a, In b, In) { return setBelow(result, a, b, 0); };
    case Op::LessOrEqual:
      return [](Register& result, In a, In b, In) { return setBelow(result, a, b, 1); };
    case Op::And:
      return commuting<setIntersection>;
    case Op::Or:
      return commuting<setUnion>;
    case Op::Xor:
      return commuting<setSymmetricDifference>;
    case Op::Select:
      return [](Register& result, In mask, In yes, In no) {
        if (isUniform(mask)) {
          result.assign(mask.word() != 0 ? yes : no);
        }
        return isUniform(mask);
      };
    default:
      return findForAnyInteger(op);
  }
}

bool copyRamp(Register& result, const Ramp& ramp, int32_t start, Axis rows, Axis columns) {
  const auto shaped = [&](int64_t first, int64_t rowStep, int64_t step) {
    return result.setRamp({first, rowStep, step, rows.size, columns.size});
  };
  if (ramp.rows == 1) {
    return shaped(
        ramp.first + (start * ramp.step), rows.stride * ramp.step, columns.stride * ramp.step);
  }
  const bool transposes =
      start == 0 && rows.stride == 1 && rows.size == ramp.columns && columns.stride == ramp.columns;
  return transposes && shaped(ramp.first, ramp.step, ramp.rowStep);
}

/// Only a row or a column that is broadcast.
bool copyBox(Register& result, const Box& box, int32_t start, Axis rows, Axis columns) {
  const auto height = static_cast<int32_t>(rows.size);
  const auto length = static_cast<int32_t>(columns.size);
  if (box.rows != 1 || start != 0) {
    return false;
  }
  if (rows.stride == 0 && columns.stride == 1 && length == box.columns) {
    result.setBox({height, length, 0, height, box.left, box.right});
    return true;
  }
  if (rows.stride == 1 && columns.stride == 0 && height == box.columns) {
    result.setBox({height, length, box.left, box.right, 0, length});
    return true;
  }
  return false;
}

} // namespace

Shortcut findShortcut(Op op, Type type) {
  if (isIn(type, kSigned)) {
    return findForSignedInteger(op);
  }
  return isIn(type, kUnsigned) ? findForUnsignedInteger(op) : nullptr;
}

bool copyForm(Register& result, Register& source, int32_t start, std::span<const Axis> axes) {
  // Indices that were loaded, or that have passed an operation with no shortcut, are often a ramp.
  if (source.form() == Register::kDense && source.lanes() < result.lanes()) {
    source.findRamp();
  }
  const bool isPlain = axes.size() == 1 && axes[0].stride == 1 && source.lanes() == result.lanes();
  if (isUniform(source) || isPlain) {
    result.assign(source);
    return true;
  }
  if (source.form() == Register::kDense || axes.size() > 2) {
    return false;
  }
  const Axis rows = axes.size() == 2 ? axes.front() : Axis{1, 0};
  if (source.form() == Register::kRamp) {
    return copyRamp(result, source.ramp(source.lanes()), start, rows, axes.back());
  }
  return copyBox(result, source.box(), start, rows, axes.back());
}

} // namespace openreg::machine
