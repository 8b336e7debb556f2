/// The functions of libdevice that have vector code for `float`.
#pragma once

#include <ATen/cpu/vec/vec.h>

#include <numbers>

#include "simulator/machine/Lanewise.h"

namespace openreg::machine {
namespace {

using Floats = at::vec::Vectorized<float>;

/// `exp(r) * 2^power`, for `|r| <= log(2) / 2`. It is within two units in the last place, as CUDA's
/// is, and several times as fast as the CPU's own.
inline float scaledExponential(float r, float power) {
  float series = 1.0F / 5040;
  for (const float coefficient : {1.0F / 720, 1.0F / 120, 1.0F / 24, 1.0F / 6, 0.5F, 1.0F, 1.0F}) {
    series = (series * r) + coefficient;
  }
  // In two steps, since the power of a subnormal or an infinite result has no `float`.
  const auto whole = static_cast<int32_t>(power);
  const auto twoTo = [](int32_t exponent) { return std::bit_cast<float>((exponent + 127) << 23); };
  const float result = series * twoTo(whole >> 1) * twoTo(whole - (whole >> 1));
  return result;
}

/// NaN gives the lower bound.
inline float clamped(float x, float bound) {
  const float raised = x > -bound ? x : -bound;
  return raised < bound ? raised : bound;
}

inline float exponential(float x) {
  constexpr float kLogOfTwoHigh = 0.693359375F; // So short that its multiples are exact.
  constexpr auto kLogOfTwoLow = static_cast<float>(std::numbers::ln2 - kLogOfTwoHigh);
  const bool vanishes = x < -104; // Computing an underflow is slow on many processors.
  const float safe = vanishes ? 0 : clamped(x, 104);
  const float power = std::nearbyint(safe * std::numbers::log2e_v<float>);
  const float result =
      scaledExponential(safe - (power * kLogOfTwoHigh) - (power * kLogOfTwoLow), power);
  const float unlessNan = vanishes ? 0 : result;
  return x != x ? x : unlessNan;
}

inline float powerOfTwo(float x) {
  const bool vanishes = x < -150;
  const float safe = vanishes ? 0 : clamped(x, 150);
  const float power = std::nearbyint(safe);
  const float result = scaledExponential((safe - power) * std::numbers::ln2_v<float>, power);
  const float unlessNan = vanishes ? 0 : result;
  return x != x ? x : unlessNan;
}

/// torch's has a small absolute error, which near zero is a large relative one.
inline Floats errorFunction(Floats x) {
  const Floats square = x * x;
  Floats series(-1.0F / 1320);
  for (const float coefficient : {1.0F / 216, -1.0F / 42, 1.0F / 10, -1.0F / 3, 1.0F}) {
    series = at::vec::fmadd(series, square, Floats(coefficient));
  }
  const Floats nearZero = series * x * Floats(2 * std::numbers::inv_sqrtpi_v<float>);
  return Floats::blendv(x.erf(), nearZero, square < Floats(0.25F));
}

inline float hyperbolicTangent(float x) {
  const float square = x * x;
  float series = 21844.0F / 6081075;
  for (const float coefficient :
       {-1382.0F / 155925, 62.0F / 2835, -17.0F / 315, 2.0F / 15, -1.0F / 3}) {
    series = (series * square) + coefficient;
  }
  const float shrunk = exponential(-2 * std::fabs(x));
  const float farFromZero = std::copysign((1 - shrunk) / (1 + shrunk), x);
  return square < 0.16F ? std::copysign(x + (x * square * series), x) : farFromZero;
}

/// `Lambda` takes two vectors, of which it may ignore the second.
template <typename Lambda>
constexpr Function byVectors(Lambda /*lambda*/) {
  const auto onWords = [](Word a, Word b, Word /*unused*/) {
    float result = 0;
    Lambda()(Floats(fromWord<float>(a)), Floats(fromWord<float>(b))).store(&result, 1);
    return toWord(result);
  };
  const auto onBlocks = [](char* result, const Chunks* operands, int32_t lanes) {
    const auto load = [](const Chunks& operand, int64_t lane) {
      const char* const chunk = operand.data + (lane / kChunk * operand.step);
      return Floats::loadu(reinterpret_cast<const float*>(chunk) + (lane % kChunk));
    };
    for (int64_t lane = 0; lane < lanes; lane += Floats::size()) {
      Lambda()(load(operands[0], lane), load(operands[1], lane))
          .store(reinterpret_cast<float*>(result) + lane);
    }
  };
  return {onWords, onBlocks};
}

inline Function findVectorFunction(Op op) {
  switch (op) {
    case Op::Exp:
      return lanewise([](float x) { return exponential(x); });
    case Op::Exp2:
      return lanewise([](float x) { return powerOfTwo(x); });
    case Op::Tanh:
      return lanewise([](float x) { return hyperbolicTangent(x); });
    case Op::Cos:
      return byVectors([](Floats x, Floats /*unused*/) { return x.cos(); });
    case Op::Erf:
      return byVectors([](Floats x, Floats /*unused*/) { return errorFunction(x); });
    case Op::Expm1:
      return byVectors([](Floats x, Floats /*unused*/) { return x.expm1(); });
    case Op::Log:
      return byVectors([](Floats x, Floats /*unused*/) { return x.log(); });
    case Op::Log1p:
      return byVectors([](Floats x, Floats /*unused*/) { return x.log1p(); });
    case Op::Log2:
      return byVectors([](Floats x, Floats /*unused*/) { return x.log2(); });
    case Op::Sin:
      return byVectors([](Floats x, Floats /*unused*/) { return x.sin(); });
    case Op::Pow:
      return byVectors([](Floats x, Floats y) { return x.pow(y); });
    default:
      return {};
  }
}

} // namespace
} // namespace openreg::machine
