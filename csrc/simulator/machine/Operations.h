/// Note [The machine]
///
/// Kernels in Triton and in PTX are lowered to the operations below, and interpreted. Each works on
/// a whole block of lanes with vector code, so interpreting costs little, and a new kernel waits
/// for no C++ compiler.
///
/// A lane has 4 or 8 bytes. A narrower integer is held with its sign extended, and a narrower float
/// as the `float` of the same value. A true mask is all ones. A register of one lane may stand for
/// any operand of a lanewise operation, and for a mask.
///
/// No operation traps on a value. Where Triton leaves a result undefined, it is what PTX gives.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace openreg::machine {

// clang-format off
#define OPENREG_TYPES(_) \
  _(I1) _(I8) _(I16) _(I32) _(I64) _(U32) _(U64) _(F8E4M3) _(F8E5M2) _(F16) _(BF16) _(F32) _(F64)

/// The columns are the name, the types that it takes, the lane of its result, and those of its
/// operands. `Own` is the lane that holds the instruction's type.
#define OPENREG_OPERATIONS(_) \
  /* Lanewise arithmetic. */ \
  _(Add, kSigned | kFloats, Own, Own, Own) \
  _(Sub, kSigned | kFloats, Own, Own, Own) \
  _(Mul, kSigned | kFloats, Own, Own, Own) \
  _(MulHigh, kUnsigned, Own, Own, Own) \
  _(Div, kNumbers, Own, Own, Own) \
  _(Rem, kIntegers, Own, Own, Own) \
  _(Fma, kFloats, Own, Own, Own, Own) \
  _(Min, kNumbers, Own, Own, Own) /* Of a number and NaN, these give the number. */ \
  _(Max, kNumbers, Own, Own, Own) \
  _(MinOrNan, kFloats, Own, Own, Own) \
  _(MaxOrNan, kFloats, Own, Own, Own) \
  _(Negate, kFloats, Own, Own) \
  _(Abs, kFloats, Own, Own) \
  _(Sqrt, kFloats, Own, Own) \
  _(Floor, kFloats, Own, Own) \
  _(Ceil, kFloats, Own, Own) \
  _(Trunc, kFloats, Own, Own) \
  _(Rint, kFloats, Own, Own) \
  _(Advance, kSigned, Wide, Wide, Own, Wide) /* A pointer, plus an offset that is shifted left. */ \
  /* Lanewise comparisons and bits. */ \
  _(Equal, kSigned | kFloats, Narrow, Own, Own) \
  _(NotEqual, kSigned | kFloats, Narrow, Own, Own) \
  _(Less, kNumbers, Narrow, Own, Own) \
  _(LessOrEqual, kNumbers, Narrow, Own, Own) \
  _(Select, kSigned, Own, Narrow, Own, Own) \
  _(Exchange, kSigned, Own, Own, Own) /* Gives the second. */ \
  _(CompareAndSwap, kSigned, Own, Own, Own, Own) /* The third if two are equal, else the first. */ \
  _(Increment, only(Type::U32), Own, Own, Own) /* Within 0 and the second, going round. */ \
  _(Decrement, only(Type::U32), Own, Own, Own) \
  _(Undefine, kSigned, Own, Narrow, Own) /* The second, which is garbage where the mask is true. */ \
  _(And, kSigned, Own, Own, Own) \
  _(Or, kSigned, Own, Own, Own) \
  _(Xor, kSigned, Own, Own, Own) \
  _(ShiftLeft, kSigned, Own, Own, Own) \
  _(ShiftRight, kIntegers, Own, Own, Own) \
  _(LeadingZeros, kSigned, Narrow, Own) \
  _(CountOnes, kSigned, Narrow, Own) \
  /* Lanewise conversions, from the instruction's type. A float is truncated, and saturates. */ \
  _(ToI32, only(Type::I64) | kFloats, Narrow, Own) \
  _(ToU32, only(Type::F64), Narrow, Own) \
  _(ToI64, only(Type::I32) | only(Type::U32) | only(Type::F64), Wide, Own) \
  _(ToU64, only(Type::F64), Wide, Own) \
  _(ToF32, kSigned | only(Type::U64) | only(Type::F64), Narrow, Own) \
  _(ToOddF32, only(Type::F64), Narrow, Own) /* Rounds to odd, so that it may be rounded again. */ \
  _(ToF64, kSigned | only(Type::U64) | only(Type::F32), Wide, Own) \
  _(ExtendSign, kShortIntegers, Own, Own) \
  _(ExtendZeros, kShortIntegers, Own, Own) \
  _(Decode, kShortFloats, Own, Own) /* From the bits that memory holds, */ \
  _(Encode, kShortFloats, Own, Own) /* and back. */ \
  _(Narrow, kShortFloats, Own, Own) /* Rounds a `float` to the nearest value of the type. */ \
  _(NarrowTowardZero, kShortFloats, Own, Own) \
  /* Lanewise functions of CUDA's libdevice, by its names. */ \
  OPENREG_FUNCTIONS(OPENREG_UNARY_ROW, OPENREG_BINARY_ROW, _) \
  /* Over whole blocks. These and the rest have attributes, which Program.h describes. */ \
  _(Range, only(Type::I32), Own, Own) /* Counts up from the operand. */ \
  _(Copy, kSigned, Own, Own) \
  _(Gather, kSigned, Own, Own, Narrow) /* Lanes of the first, by their indices. */ \
  _(Histogram, only(Type::I32), Own, Own) /* Drops the lanes that have no bin. */ \
  _(Dot, only(Type::I32) | kFloats, Own, Own, Own, Own) /* `a @ b + c`. */ \
  _(Reduce, kNumbers, Own, Own) \
  /* Memory, through pointers and a mask. A short element's bits have zeros above them. */ \
  _(Load, kElements, Own, Wide, Narrow, Own) /* The last is for the lanes that are masked. */ \
  _(Store, kElements, None, Wide, Narrow, Own) \
  _(Atomic, kElements | kUnsigned | kFloats | kShortFloats, Own, Wide, Narrow, Own, Own) \
  /* Control. */ \
  _(Jump, kNoType, None, None) \
  _(JumpIfAny, kNoType, None, Narrow) \
  _(JumpIfNone, kNoType, None, Narrow) \
  _(JumpUnlessAll, kNoType, None, Narrow) \
  _(Return, kNoType, None, None) \
  _(Assert, kNoType, None, Narrow) /* A false lane is a fault. */ \
  _(Expect, kNoType, None, Narrow, Wide) /* It is a finding, which shows the second operand. */ \
  _(Print, only(Type::I64), None, Own) \
  _(Printf, kNoType, None, Narrow, Wide, Wide) /* A mask, a format and its arguments. */ \
  _(Barrier, kNoType, None, None) /* These two only tell the sanitizer. */ \
  _(WarpBarrier, kNoType, None, Narrow) \
  _(Clock, only(Type::I64), Own, None) /* Nanoseconds. */

/// Each is for `F64`. Those that are marked with `kFloats` have vector code for `F32` too.
#define OPENREG_FUNCTIONS(one, two, _) \
  one(_, Cos, kFloats) one(_, Erf, kFloats) one(_, Exp, kFloats) one(_, Exp2, kFloats) \
  one(_, Expm1, kFloats) one(_, Log, kFloats) one(_, Log1p, kFloats) one(_, Log2, kFloats) \
  one(_, Sin, kFloats) one(_, Tanh, kFloats) two(_, Pow, kFloats) two(_, Nextafter, kFloats) \
  one(_, Acos, kDouble) one(_, Acosh, kDouble) one(_, Asin, kDouble) one(_, Asinh, kDouble) \
  one(_, Atan, kDouble) one(_, Atanh, kDouble) one(_, Cbrt, kDouble) one(_, Cosh, kDouble) \
  one(_, Cospi, kDouble) one(_, CylBesselI0, kDouble) one(_, CylBesselI1, kDouble) \
  one(_, Erfc, kDouble) one(_, Erfcinv, kDouble) one(_, Erfcx, kDouble) one(_, Erfinv, kDouble) \
  one(_, Exp10, kDouble) one(_, Ilogb, kDouble) one(_, J0, kDouble) one(_, J1, kDouble) \
  one(_, Lgamma, kDouble) one(_, Log10, kDouble) one(_, Logb, kDouble) one(_, Normcdf, kDouble) \
  one(_, Normcdfinv, kDouble) one(_, Round, kDouble) one(_, Sinh, kDouble) one(_, Sinpi, kDouble) \
  one(_, Tan, kDouble) one(_, Tgamma, kDouble) one(_, Y0, kDouble) one(_, Y1, kDouble) \
  two(_, Atan2, kDouble) two(_, Fdim, kDouble) two(_, Fmod, kDouble) two(_, Hypot, kDouble) \
  two(_, Jn, kDouble) two(_, Ldexp, kDouble) two(_, Remainder, kDouble) two(_, Yn, kDouble)
#define OPENREG_UNARY_ROW(_, name, types) _(name, types, Own, Own)
#define OPENREG_BINARY_ROW(_, name, types) _(name, types, Own, Own, Own)
// clang-format on

#define OPENREG_ENUMERATOR(name, ...) name,
#define OPENREG_NAME(name) #name,
enum class Type : std::uint8_t { OPENREG_TYPES(OPENREG_ENUMERATOR) };
enum class Op : std::uint8_t { OPENREG_OPERATIONS(OPENREG_ENUMERATOR) };
constexpr auto kTypeNames = std::array{OPENREG_TYPES(OPENREG_NAME)};
#undef OPENREG_ENUMERATOR
#undef OPENREG_NAME

using TypeSet = uint32_t;

constexpr TypeSet only(Type type) {
  return 1U << static_cast<unsigned>(type);
}

constexpr TypeSet kSigned = only(Type::I32) | only(Type::I64);
constexpr TypeSet kUnsigned = only(Type::U32) | only(Type::U64);
constexpr TypeSet kIntegers = kSigned | kUnsigned;
constexpr TypeSet kDouble = only(Type::F64);
constexpr TypeSet kFloats = only(Type::F32) | kDouble;
constexpr TypeSet kNumbers = kIntegers | kFloats;
constexpr TypeSet kShortIntegers = only(Type::I1) | only(Type::I8) | only(Type::I16);
constexpr TypeSet kShortFloats =
    only(Type::F8E4M3) | only(Type::F8E5M2) | only(Type::F16) | only(Type::BF16);
constexpr TypeSet kElements = only(Type::I8) | only(Type::I16) | kSigned;
constexpr TypeSet kNoType = ~TypeSet{0};

constexpr bool isIn(Type type, TypeSet set) {
  return (only(type) & set) != 0;
}

/// In memory.
constexpr int64_t sizeOf(Type type) {
  if (isIn(type, only(Type::I64) | only(Type::U64) | kDouble)) {
    return 8;
  }
  if (isIn(type, kNumbers)) {
    return 4;
  }
  return isIn(type, only(Type::I16) | only(Type::F16) | only(Type::BF16)) ? 2 : 1;
}

/// The type of the lane that holds it.
constexpr Type computingTypeOf(Type type) {
  if (isIn(type, kShortFloats)) {
    return Type::F32;
  }
  return isIn(type, kShortIntegers) ? Type::I32 : type;
}

enum class Lane : std::uint8_t { None, Own, Narrow, Wide };

/// In bytes.
constexpr int64_t widthOf(Lane lane, Type own) {
  return lane == Lane::Wide || (lane == Lane::Own && sizeOf(own) == 8) ? 8 : 4;
}

struct Operation {
  const char* name;
  TypeSet types;
  Lane result;
  std::array<Lane, 4> operands;
};

constexpr auto kOperations = [] {
  using enum Lane;
#define OPENREG_ROW(name, types, result, ...) Operation{#name, types, result, {__VA_ARGS__}},
  return std::array{OPENREG_OPERATIONS(OPENREG_ROW)};
#undef OPENREG_ROW
}();

constexpr const Operation& rowOf(Op op) {
  return kOperations[static_cast<size_t>(op)];
}

constexpr bool isLanewise(Op op) {
  return op < Op::Range;
}

/// Whether all that it does is to compute its result from its operands.
constexpr bool isPure(Op op) {
  return op < Op::Load;
}

constexpr bool isOnlyForSanitizer(Op op) {
  return op == Op::Expect || op == Op::Barrier || op == Op::WarpBarrier;
}

constexpr bool isAccess(Op op) {
  return op == Op::Load || op == Op::Store || op == Op::Atomic;
}

} // namespace openreg::machine
