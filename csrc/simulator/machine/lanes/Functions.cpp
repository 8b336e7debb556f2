// The lanewise operations of Operations.h.
#include <limits>

#include "simulator/machine/Lanewise.h"
#include "simulator/machine/lanes/Formats.h"
#include "simulator/machine/lanes/Mathematics.h"

namespace openreg::machine {
namespace {

/// Toward zero and saturating, with 0 for NaN.
template <typename Integer, typename Float>
Integer toInteger(Float value) {
  using Limits = std::numeric_limits<Integer>;
  if (value >= static_cast<Float>(Limits::max())) {
    return Limits::max();
  }
  if (value <= static_cast<Float>(Limits::min())) {
    return Limits::min();
  }
  return std::isnan(value) ? 0 : static_cast<Integer>(value);
}

/// An inexact result has its last bit set, which keeps a second rounding from seeing a false tie.
float roundToOdd(double value) {
  const auto nearest = static_cast<float>(value);
  auto bits = std::bit_cast<uint32_t>(nearest);
  if (nearest != value && !std::isnan(value)) {
    bits -= std::fabs(nearest) > std::fabs(value) ? 1 : 0;
    bits |= 1U;
  }
  return std::bit_cast<float>(bits);
}

template <typename T>
T divide(T a, T b) {
  using U = std::make_unsigned_t<T>;
  const bool negates = std::is_signed_v<T> && b == T(-1);
  const T divisor = b == 0 || negates ? 1 : b;
  T quotient = 0;
  if constexpr (std::is_same_v<T, int32_t>) { // Exact, and there are vector instructions for it.
    quotient = static_cast<T>(static_cast<double>(a) / static_cast<double>(divisor));
  } else {
    quotient = a / divisor;
  }
  quotient = negates ? static_cast<T>(0 - static_cast<U>(a)) : quotient;
  return b == 0 ? T(-1) : quotient;
}

/// The operations that ask whether an integer is signed.
template <typename T>
Function findOrdered(Op op) {
  using U = std::make_unsigned_t<T>;
  static constexpr U kBits = std::numeric_limits<U>::digits;
  switch (op) {
    case Op::Div:
      return lanewise([](T a, T b) { return divide(a, b); });
    case Op::Rem:
      return lanewise([](T a, T b) { return U(a) - (U(divide(a, b)) * U(b)); });
    case Op::Min:
      return foldable([](T a, T b) { return a < b ? a : b; });
    case Op::Max:
      return foldable([](T a, T b) { return a < b ? b : a; });
    case Op::Less:
      return lanewise([](T a, T b) { return a < b; });
    case Op::LessOrEqual:
      return lanewise([](T a, T b) { return a <= b; });
    case Op::ShiftRight:
      return lanewise([](T a, U b) { return b < kBits ? a >> b : a >> (kBits - 1) >> 1; });
    default:
      return {};
  }
}

template <typename S>
Function findForSigned(Op op) {
  using U = std::make_unsigned_t<S>;
  static constexpr U kBits = std::numeric_limits<U>::digits;
  switch (op) {
    case Op::Add:
      return foldable([](U a, U b) { return a + b; });
    case Op::Sub:
      return lanewise([](U a, U b) { return a - b; });
    case Op::Mul:
      return lanewise([](U a, U b) { return a * b; });
    case Op::Advance:
      return lanewise([](uint64_t pointer, S offset, uint64_t shift) {
        return pointer + (static_cast<uint64_t>(offset) << (shift % 64));
      });
    case Op::Equal:
      return lanewise([](U a, U b) { return a == b; });
    case Op::NotEqual:
      return lanewise([](U a, U b) { return a != b; });
    case Op::Select:
      return lanewise([](int32_t mask, U a, U b) { return mask != 0 ? a : b; });
    case Op::Undefine:
      return lanewise([](int32_t mask, U value) { return mask != 0 ? 0 : value; });
    case Op::Exchange:
      return lanewise([](U /*old*/, U value) { return value; });
    case Op::CompareAndSwap:
      return lanewise([](U old, U expected, U value) { return old == expected ? value : old; });
    case Op::And:
      return foldable([](U a, U b) { return a & b; });
    case Op::Or:
      return foldable([](U a, U b) { return a | b; });
    case Op::Xor:
      return foldable([](U a, U b) { return a ^ b; });
    case Op::ShiftLeft:
      return lanewise([](U a, U b) { return b < kBits ? a << b : 0; });
    case Op::LeadingZeros:
      return lanewise([](U a) -> int32_t { return std::countl_zero(a); });
    case Op::CountOnes:
      return lanewise([](U a) -> int32_t { return std::popcount(a); });
    case Op::ToI32:
      return lanewise([](S a) { return static_cast<int32_t>(a); });
    case Op::ToI64:
      return lanewise([](S a) -> int64_t { return a; });
    case Op::ToF32:
      return lanewise([](S a) { return static_cast<float>(a); });
    case Op::ToF64:
      return lanewise([](S a) { return static_cast<double>(a); });
    default:
      return findOrdered<S>(op);
  }
}

template <typename U, typename Twice>
Function findForUnsigned(Op op) {
  switch (op) {
    case Op::Increment:
      return lanewise([](U a, U last) { return a >= last ? 0 : a + 1; });
    case Op::Decrement:
      return lanewise([](U a, U last) { return a == 0 || a > last ? last : a - 1; });
    case Op::MulHigh:
      return lanewise([](U a, U b) { return static_cast<U>(Twice{a} * b >> (8 * sizeof(U))); });
    case Op::ToI64:
      return lanewise([](U a) { return static_cast<int64_t>(a); });
    case Op::ToF32:
      return lanewise([](U a) { return static_cast<float>(a); });
    case Op::ToF64:
      return lanewise([](U a) { return static_cast<double>(a); });
    default:
      return findOrdered<U>(op);
  }
}

/// As in PTX, -0 is less than +0. Equal numbers differ in no other bit.
template <bool kGreater, bool kKeepsNan, typename F>
F extremeOf(F a, F b) {
  using Bits = std::conditional_t<sizeof(F) == 4, uint32_t, uint64_t>;
  const auto x = std::bit_cast<Bits>(a);
  const auto y = std::bit_cast<Bits>(b);
  const bool isBeyond = kGreater ? a > b : a < b;
  const bool isDecidedByNan = kKeepsNan ? a != a : b != b;
  const F chosen = isBeyond || isDecidedByNan ? a : b;
  return a == b ? std::bit_cast<F>(kGreater ? x & y : x | y) : chosen;
}

template <typename F>
Function findForFloat(Op op) {
  switch (op) {
    case Op::Add:
      return foldable([](F a, F b) { return a + b; });
    case Op::Sub:
      return lanewise([](F a, F b) { return a - b; });
    case Op::Mul:
      return lanewise([](F a, F b) { return a * b; });
    case Op::Div:
      return lanewise([](F a, F b) { return a / b; });
    case Op::Fma:
      return lanewise([](F a, F b, F c) { return std::fma(a, b, c); });
    case Op::Min:
      return foldable([](F a, F b) { return extremeOf<false, false>(a, b); });
    case Op::Max:
      return foldable([](F a, F b) { return extremeOf<true, false>(a, b); });
    case Op::MinOrNan:
      return foldable([](F a, F b) { return extremeOf<false, true>(a, b); });
    case Op::MaxOrNan:
      return foldable([](F a, F b) { return extremeOf<true, true>(a, b); });
    case Op::Negate:
      return lanewise([](F a) { return -a; });
    case Op::Abs:
      return lanewise([](F a) { return std::fabs(a); });
    case Op::Sqrt:
      return lanewise([](F a) { return std::sqrt(a); });
    case Op::Floor:
      return lanewise([](F a) { return std::floor(a); });
    case Op::Ceil:
      return lanewise([](F a) { return std::ceil(a); });
    case Op::Trunc:
      return lanewise([](F a) { return std::trunc(a); });
    case Op::Rint:
      return lanewise([](F a) { return std::nearbyint(a); });
    case Op::Equal:
      return lanewise([](F a, F b) { return a == b; });
    case Op::NotEqual:
      return lanewise([](F a, F b) { return a != b; });
    case Op::Less:
      return lanewise([](F a, F b) { return a < b; });
    case Op::LessOrEqual:
      return lanewise([](F a, F b) { return a <= b; });
    case Op::ToI32:
      return lanewise([](F a) { return toInteger<int32_t>(a); });
    default:
      return {};
  }
}

Function findForSingle(Op op) {
  if (op == Op::ToF64) {
    return lanewise([](float a) -> double { return a; });
  }
  const Function basic = findForFloat<float>(op);
  return basic.onWords != nullptr ? basic : findVectorFunction(op);
}

Function findForDouble(Op op) {
  switch (op) {
    case Op::ToU32:
      return lanewise([](double a) { return toInteger<uint32_t>(a); });
    case Op::ToI64:
      return lanewise([](double a) { return toInteger<int64_t>(a); });
    case Op::ToU64:
      return lanewise([](double a) { return toInteger<uint64_t>(a); });
    case Op::ToF32:
      return lanewise([](double a) { return static_cast<float>(a); });
    case Op::ToOddF32:
      return lanewise([](double a) { return roundToOdd(a); });
    default:
      return findForFloat<double>(op);
  }
}

template <int kBits>
Function findForShortInteger(Op op) {
  if (op == Op::ExtendSign) {
    return lanewise([](int32_t a) { return a << (32 - kBits) >> (32 - kBits); });
  }
  return lanewise([](uint32_t a) { return a & ((1U << kBits) - 1); });
}

template <typename Short>
Function findForShortFloat(Op op) {
  switch (op) {
    case Op::Decode:
      return lanewise([](uint32_t a) { return Short::decode(a); });
    case Op::Encode:
      return lanewise([](float a) { return Short::encode(a); });
    case Op::Narrow:
      return lanewise([](float a) { return Short::template round<true>(a); });
    default:
      return lanewise([](float a) { return Short::template round<false>(a); });
  }
}

} // namespace

template <>
Function findFunction<native::kIsa>(Op op, Type type) {
  if (!isLanewise(op) || !isIn(type, rowOf(op).types)) {
    return {};
  }
  switch (type) {
    case Type::I1:
      return findForShortInteger<1>(op);
    case Type::I8:
      return findForShortInteger<8>(op);
    case Type::I16:
      return findForShortInteger<16>(op);
    case Type::I32:
      return findForSigned<int32_t>(op);
    case Type::I64:
      return findForSigned<int64_t>(op);
    case Type::U32:
      return findForUnsigned<uint32_t, uint64_t>(op);
    case Type::U64:
      return findForUnsigned<uint64_t, __uint128_t>(op);
    case Type::F8E4M3:
      return findForShortFloat<Float8E4M3>(op);
    case Type::F8E5M2:
      return findForShortFloat<Float8E5M2>(op);
    case Type::F16:
      return findForShortFloat<Float16>(op);
    case Type::BF16:
      return findForShortFloat<BFloat16>(op);
    case Type::F32:
      return findForSingle(op);
    default:
      return findForDouble(op);
  }
}

template <>
Function findOverflowTest<native::kIsa>(Op op, Type type) {
  if (op == Op::ToI32 && type == Type::I64) {
    return lanewise([](int64_t a) { return !std::in_range<int32_t>(a); });
  }
  if (type != Type::I32) {
    return {};
  }
  switch (op) {
    case Op::Add:
      return lanewise([](uint32_t a, uint32_t b) { return int32_t(~(a ^ b) & (a ^ (a + b))) < 0; });
    case Op::Sub:
      return lanewise([](uint32_t a, uint32_t b) { return int32_t((a ^ b) & (a ^ (a - b))) < 0; });
    case Op::Mul:
      return lanewise([](int32_t a, int32_t b) { return !std::in_range<int32_t>(int64_t{a} * b); });
    case Op::ShiftLeft:
      return lanewise([](int32_t a, uint32_t b) { return b < 32 && a << b >> b != a; });
    default:
      return {};
  }
}

} // namespace openreg::machine
