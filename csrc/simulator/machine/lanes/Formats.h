/// Floats of 8 and 16 bits, which a lane holds as the `float` of the same value.
///
/// c10's conversions will not do. They drop a NaN's payload, which a kernel that only moves bytes
/// must keep, and they neither round toward zero nor saturate as a GPU's do.
#pragma once

#include <bit>
#include <cmath>
#include <cstdint>

namespace openreg::machine {
namespace {

template <int kExponent, int kMantissa, bool kHasInfinity = true>
struct ShortFloat {
  static constexpr uint32_t kSign = 1U << 31U;
  static constexpr uint32_t kInfinity = 0x7F80'0000;
  static constexpr int kBits = 1 + kExponent + kMantissa;
  static constexpr int kDropped = 23 - kMantissa;
  static constexpr uint32_t kRebias = (128U - (1U << (kExponent - 1))) << 23U;
  static constexpr uint32_t kAllOnes = (1U << (kBits - 1)) - 1;
  /// The first code that is not finite.
  static constexpr uint32_t kSpecial = kHasInfinity ? kAllOnes >> kMantissa << kMantissa : kAllOnes;
  // As the bits of a `float`.
  static constexpr uint32_t kLargest = ((kSpecial - 1) << kDropped) + kRebias;
  static constexpr uint32_t kLeastNormal = kRebias + (1U << 23U);
  /// With `float`'s own range, subnormal numbers need no care.
  static constexpr bool kIsNarrow = kRebias != 0;
  static constexpr float kStep =
      kIsNarrow ? std::bit_cast<float>(kLeastNormal - (kMantissa << 23U)) : 1;

  static float decode(uint32_t code) {
    const uint32_t rest = code & kAllOnes;
    const float subnormal = static_cast<float>(static_cast<int32_t>(rest)) * kStep;
    uint32_t bits = (rest << kDropped) + kRebias;
    bits = kIsNarrow && rest >> kMantissa == 0 ? std::bit_cast<uint32_t>(subnormal) : bits;
    bits = rest >= kSpecial ? (rest << kDropped) | kInfinity : bits;
    return std::bit_cast<float>(bits | (code << (32 - kBits) & kSign));
  }

  /// `value` is one that the format has.
  static uint32_t encode(float value) {
    const auto all = std::bit_cast<uint32_t>(value);
    const uint32_t bits = all & ~kSign;
    const bool isSubnormal = kIsNarrow && bits < kLeastNormal;
    const auto steps = static_cast<int32_t>((isSubnormal ? std::fabs(value) : 0) * (1 / kStep));
    uint32_t code = isSubnormal ? steps : (bits - kRebias) >> kDropped;
    code = bits >= kInfinity ? (bits >> kDropped) & kAllOnes : code;
    return code | ((all & kSign) >> (32 - kBits));
  }

  /// To the nearest, with ties to even, or else toward zero. Eight bits saturate.
  template <bool kNearest>
  static float round(float value) {
    constexpr uint32_t kLow = (1U << kDropped) - 1;
    const auto all = std::bit_cast<uint32_t>(value);
    const uint32_t bits = all & ~kSign;
    const float steps = std::fabs(value) * (1 / kStep);
    const float subnormal = (kNearest ? std::nearbyint(steps) : std::trunc(steps)) * kStep;
    uint32_t result = (bits + (kNearest ? (kLow >> 1U) + (bits >> kDropped & 1U) : 0)) & ~kLow;
    result = kIsNarrow && bits < kLeastNormal ? std::bit_cast<uint32_t>(subnormal) : result;
    const bool overflows = kBits > 8 && (kNearest || bits == kInfinity);
    result = result > kLargest ? (overflows ? kInfinity : kLargest) : result;
    result = bits > kInfinity ? ~kSign & ~kLow : result;
    return std::bit_cast<float>(result | (all & kSign));
  }
};

using Float16 = ShortFloat<5, 10>;
using BFloat16 = ShortFloat<8, 7>;
using Float8E4M3 = ShortFloat<4, 3, false>;
using Float8E5M2 = ShortFloat<5, 2>;

} // namespace
} // namespace openreg::machine
