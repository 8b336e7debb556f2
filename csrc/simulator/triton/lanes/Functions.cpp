// The functions that instructions name. A name ends in the type of its operands' lanes.
//
// No value may trap. Where Triton leaves a result undefined, it is what PTX gives.
#include <limits>

#include "simulator/triton/Lanewise.h"
#include "simulator/triton/lanes/Blocks.h"
#include "simulator/triton/lanes/Formats.h"

namespace openreg::triton {
namespace {

template <typename T>
void fillLanes(const Call& call) {
  std::fill_n(static_cast<T*>(call.result), call.count, static_cast<T>(call.details[0]));
}

void countLanes(const Call& call) {
  const auto first = static_cast<int32_t>(call.details[0]);
  const auto count = static_cast<int32_t>(call.count);
  for (int32_t i = 0; i < count; ++i) {
    static_cast<int32_t*>(call.result)[i] = first + i;
  }
}

/// Adds offsets to pointers. The detail is the logarithm of an element's size.
template <typename Offset>
void advancePointers(const Call& call) {
  const Call copy = call;
  const int64_t shift = call.details[0];
#pragma omp simd
  for (int64_t i = 0; i < copy.count; ++i) {
    const auto offset = static_cast<uint64_t>(static_cast<const Offset*>(copy.operands[1])[i]);
    static_cast<uint64_t*>(copy.result)[i] =
        static_cast<const uint64_t*>(copy.operands[0])[i] + (offset << shift);
  }
}

template <typename Lambda>
constexpr Function byVectors(Lambda /*lambda*/) {
  return [](const Call& call) {
    using Floats = at::vec::Vectorized<float>;
    for (int64_t i = 0; i < call.count; i += Floats::size()) {
      const int64_t count = std::min<int64_t>(Floats::size(), call.count - i);
      Lambda()(Floats::loadu(static_cast<const float*>(call.operands[0]) + i, count))
          .store(static_cast<float*>(call.result) + i, static_cast<int>(count));
    }
  };
}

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

template <typename S, typename Wide>
Function findForIntegers(std::string_view name) {
  using U = std::make_unsigned_t<S>;
  static constexpr U kBits = std::numeric_limits<U>::digits;
  static constexpr auto kTable = std::to_array<NamedFunction>({
      {"add", lanewise([](U a, U b) { return a + b; })},
      {"sub", lanewise([](U a, U b) { return a - b; })},
      {"mul", lanewise([](U a, U b) { return a * b; })},
      {"mulhiu", lanewise([](U a, U b) { return static_cast<U>(Wide{a} * b >> kBits); })},
      {"divs", lanewise([](S a, S b) -> U { return b == 0 ? -1 : (b == -1 ? 0 - U(a) : a / b); })},
      {"rems", lanewise([](S a, S b) -> S { return b == 0 ? a : (b == -1 ? 0 : a % b); })},
      {"divu", lanewise([](U a, U b) { return b == 0 ? ~U{0} : a / b; })},
      {"remu", lanewise([](U a, U b) { return b == 0 ? a : a % b; })},
      {"and", lanewise([](U a, U b) { return a & b; })},
      {"or", lanewise([](U a, U b) { return a | b; })},
      {"xor", lanewise([](U a, U b) { return a ^ b; })},
      {"shl", lanewise([](U a, U b) { return b < kBits ? a << b : 0; })},
      {"shru", lanewise([](U a, U b) { return b < kBits ? a >> b : 0; })},
      {"shrs", lanewise([](S a, U b) { return a >> (b < kBits ? b : kBits - 1); })},
      {"mins", lanewise([](S a, S b) { return a < b ? a : b; })},
      {"maxs", lanewise([](S a, S b) { return a < b ? b : a; })},
      {"minu", lanewise([](U a, U b) { return a < b ? a : b; })},
      {"maxu", lanewise([](U a, U b) { return a < b ? b : a; })},
      {"eq", lanewise([](U a, U b) { return a == b; })},
      {"ne", lanewise([](U a, U b) { return a != b; })},
      {"slt", lanewise([](S a, S b) { return a < b; })},
      {"sle", lanewise([](S a, S b) { return a <= b; })},
      {"ult", lanewise([](U a, U b) { return a < b; })},
      {"ule", lanewise([](U a, U b) { return a <= b; })},
      {"clz", lanewise([](U a) -> int32_t { return std::countl_zero(a); })},
      {"popc", lanewise([](U a) -> int32_t { return std::popcount(a); })},
      {"to.f32", lanewise([](S a) { return static_cast<float>(a); })},
      {"to.f64", lanewise([](S a) { return static_cast<double>(a); })},
      {"advance", advancePointers<S>},
      // These take any lanes of that width.
      {"select", lanewise([](int32_t mask, U a, U b) { return mask != 0 ? a : b; })},
      {"exchange", lanewise([](U /*old*/, U value) { return value; })},
      {"swap", lanewise([](U old, U expected, U value) { return old == expected ? value : old; })},
      {"fill", fillLanes<U>},
      {"copy", copyBlock<U>},
      {"gather", gatherBlock<U>},
  });
  return findIn(kTable, name);
}

template <typename F>
Function findForFloats(std::string_view name) {
  static constexpr auto kTable = std::to_array<NamedFunction>({
      {"add", lanewise([](F a, F b) { return a + b; })},
      {"sub", lanewise([](F a, F b) { return a - b; })},
      {"mul", lanewise([](F a, F b) { return a * b; })},
      {"div", lanewise([](F a, F b) { return a / b; })},
      {"fma", lanewise([](F a, F b, F c) { return std::fma(a, b, c); })},
      {"minnum", lanewise([](F a, F b) { return a < b || b != b ? a : b; })},
      {"maxnum", lanewise([](F a, F b) { return a > b || b != b ? a : b; })},
      {"minimum", lanewise([](F a, F b) { return a < b || a != a ? a : b; })},
      {"maximum", lanewise([](F a, F b) { return a > b || a != a ? a : b; })},
      {"oeq", lanewise([](F a, F b) { return a == b; })},
      {"une", lanewise([](F a, F b) { return a != b; })},
      {"olt", lanewise([](F a, F b) { return a < b; })},
      {"ole", lanewise([](F a, F b) { return a <= b; })},
      {"neg", lanewise([](F a) { return -a; })},
      {"abs", lanewise([](F a) { return std::fabs(a); })},
      {"sqrt", lanewise([](F a) { return std::sqrt(a); })},
      {"floor", lanewise([](F a) { return std::floor(a); })},
      {"ceil", lanewise([](F a) { return std::ceil(a); })},
      {"to.i32", lanewise([](F a) { return toInteger<int32_t>(a); })},
      {"dot", multiplyBlocks<F>},
  });
  return findIn(kTable, name);
}

template <typename Narrow>
Function findForFormat(std::string_view name) {
  static constexpr auto kTable = std::to_array<NamedFunction>({
      {"to.value", lanewise([](uint32_t a) { return Narrow::decode(a); })},
      {"to.bits", lanewise([](float a) { return Narrow::encode(a); })},
      {"to.nearest", lanewise([](float a) { return Narrow::template round<true>(a); })},
      {"to.lesser", lanewise([](float a) { return Narrow::template round<false>(a); })},
  });
  return findIn(kTable, name);
}

constexpr auto kOtherFunctions = std::to_array<NamedFunction>({
    {"range.i32", countLanes},
    {"histogram.i32", histogramOf},
    {"dot.i32", multiplyBlocks<uint32_t>},
    {"to.i1.i32", lanewise([](uint32_t a) { return (a & 1U) != 0; })},
    {"to.i8.i32", lanewise([](int32_t a) -> int32_t { return a << 24 >> 24; })},
    {"to.i16.i32", lanewise([](int32_t a) -> int32_t { return static_cast<int16_t>(a); })},
    {"to.u1.i32", lanewise([](uint32_t a) { return a & 1U; })},
    {"to.u8.i32", lanewise([](uint32_t a) { return a & 0xFFU; })},
    {"to.u16.i32", lanewise([](uint32_t a) { return a & 0xFFFFU; })},
    {"to.i64.i32", lanewise([](int32_t a) -> int64_t { return a; })},
    {"to.i64.u32", lanewise([](uint32_t a) -> int64_t { return a; })},
    {"to.i32.i64", lanewise([](int64_t a) { return static_cast<int32_t>(a); })},
    {"to.f32.u64", lanewise([](uint64_t a) { return static_cast<float>(a); })},
    {"to.f64.u64", lanewise([](uint64_t a) { return static_cast<double>(a); })},
    {"to.f64.f32", lanewise([](float a) -> double { return a; })},
    {"to.f32.f64", lanewise([](double a) { return static_cast<float>(a); })},
    {"to.i64.f64", lanewise([](double a) { return toInteger<int64_t>(a); })},
    {"to.u32.f64", lanewise([](double a) { return toInteger<uint32_t>(a); })},
    {"to.u64.f64", lanewise([](double a) { return toInteger<uint64_t>(a); })},
    {"wraps.add.i32",
     lanewise([](int32_t a, int32_t b) { return !std::in_range<int32_t>(int64_t{a} + b); })},
    {"wraps.sub.i32",
     lanewise([](int32_t a, int32_t b) { return !std::in_range<int32_t>(int64_t{a} - b); })},
    {"wraps.mul.i32",
     lanewise([](int32_t a, int32_t b) { return !std::in_range<int32_t>(int64_t{a} * b); })},
    {"wraps.shl.i32", lanewise([](int32_t a, uint32_t b) { return b < 32 && a << b >> b != a; })},
    {"wraps.to.i32.i64", lanewise([](int64_t a) { return !std::in_range<int32_t>(a); })},
    {"exp.f32", byVectors([](auto a) { return a.exp(); })},
    {"exp2.f32", byVectors([](auto a) { return a.exp2(); })},
    {"log.f32", byVectors([](auto a) { return a.log(); })},
    {"log2.f32", byVectors([](auto a) { return a.log2(); })},
    {"sin.f32", byVectors([](auto a) { return a.sin(); })},
    {"cos.f32", byVectors([](auto a) { return a.cos(); })},
    {"tanh.f32", byVectors([](auto a) { return a.tanh(); })},
});

} // namespace

template <>
Function findFunction<native::kIsa>(std::string_view name) {
  using Family = std::pair<std::string_view, Function (*)(std::string_view)>;
  static constexpr auto kFamilies = std::to_array<Family>({
      {".i32", findForIntegers<int32_t, uint64_t>},
      {".i64", findForIntegers<int64_t, __uint128_t>},
      {".f32", findForFloats<float>},
      {".f64", findForFloats<double>},
      {".f16", findForFormat<Float16>},
      {".bf16", findForFormat<BFloat16>},
      {".f8E4M3FN", findForFormat<Float8E4M3>},
      {".f8E5M2", findForFormat<Float8E5M2>},
  });
  Function found = findIn(kOtherFunctions, name);
  for (const auto& [ending, find] : kFamilies) {
    if (found == nullptr && name.ends_with(ending)) {
      found = find(name.substr(0, name.size() - ending.size()));
    }
  }
  return found;
}

} // namespace openreg::triton
