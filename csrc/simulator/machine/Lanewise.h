/// Makes a `Function` of a lambda that computes one lane. The types of the lambda's parameters are
/// those of the operands' lanes, and a `bool` result becomes a mask.
#pragma once

#include <bit>
#include <utility>

#include "simulator/machine/Lanes.h"

namespace openreg::machine {

template <typename T>
T fromWord(Word word) {
  if constexpr (sizeof(T) == sizeof(Word)) {
    return std::bit_cast<T>(word);
  } else {
    return std::bit_cast<T>(static_cast<int32_t>(word));
  }
}

template <typename T>
Word toWord(T value) {
  return std::bit_cast<std::conditional_t<sizeof(T) == sizeof(Word), Word, int32_t>>(value);
}

template <typename T>
auto toLane(T value) {
  if constexpr (std::is_same_v<T, bool>) {
    return value ? -1 : 0;
  } else {
    return value;
  }
}

template <typename Lambda, typename Signature = decltype(&Lambda::operator())>
struct Lanewise;

template <typename Lambda, typename Result, typename... Operands>
struct Lanewise<Lambda, Result (Lambda::*)(Operands...) const> {
  static Word onWords(Word a, Word b, Word c) {
    return computeWord({a, b, c}, std::index_sequence_for<Operands...>());
  }

  static void onBlocks(char* result, const Chunks* operands, int32_t lanes) {
    computeBlock(result, operands, lanes, std::index_sequence_for<Operands...>());
  }

  static void fold(char* result, const char* operand, int32_t lanes, const Reduction& reduction) {
    auto* to = reinterpret_cast<Result*>(result);
    const auto* from = reinterpret_cast<const Result*>(operand);
    const int64_t size = reduction.size;
    const int64_t stride = reduction.stride;
    for (int64_t done = 0; done < lanes; done += stride, from += size * stride) {
      if (stride == 1 && size % kChunk == 0) {
        to[done] = foldChunks(from, size);
      } else {
        foldRows(to + done, from, size, stride);
      }
    }
  }

 private:
  template <size_t... kIndices>
  static Word computeWord(std::array<Word, 3> words, std::index_sequence<kIndices...> /*each*/) {
    return toWord(toLane(Lambda()(fromWord<Operands>(words[kIndices])...)));
  }

  template <size_t... kIndices>
  static void computeBlock(
      char* result, const Chunks* operands, int32_t lanes, std::index_sequence<kIndices...>) {
    auto* to = reinterpret_cast<decltype(toLane(Result()))*>(result);
    std::array from{operands[kIndices]...};
    for (const auto* const end = to + lanes; to < end; to += kChunk) {
#pragma omp simd
      for (int32_t i = 0; i < kChunk; ++i) {
        to[i] = toLane(Lambda()(reinterpret_cast<const Operands*>(from[kIndices].data)[i]...));
      }
      ((from[kIndices].data += from[kIndices].step), ...);
    }
  }

  static void foldRows(Result* to, const Result* from, int64_t rows, int64_t columns) {
    for (int64_t i = 0; i < columns; ++i) {
      to[i] = from[i];
    }
    for (int64_t row = 1; row < rows; ++row) {
#pragma omp simd
      for (int64_t i = 0; i < columns; ++i) {
        to[i] = Lambda()(to[i], from[(row * columns) + i]);
      }
    }
  }

  template <int64_t kCount>
  static Result foldHalves(const Result* values) {
    if constexpr (kCount == 1) {
      return values[0];
    } else {
      std::array<Result, kCount / 2> half;
      foldRows(half.data(), values, 2, kCount / 2);
      return foldHalves<kCount / 2>(half.data());
    }
  }

  static Result foldChunks(const Result* from, int64_t size) {
    std::array<Result, kChunk> partial;
    foldRows(partial.data(), from, size / kChunk, kChunk);
    return foldHalves<kChunk>(partial.data());
  }
};

template <typename Lambda>
constexpr Function lanewise(Lambda /*lambda*/) {
  return {Lanewise<Lambda>::onWords, Lanewise<Lambda>::onBlocks};
}

/// For an operation that a `Reduce` takes too.
template <typename Lambda>
constexpr Function foldable(Lambda /*lambda*/) {
  return {Lanewise<Lambda>::onWords, Lanewise<Lambda>::onBlocks, Lanewise<Lambda>::fold};
}

/// For one that is too slow to be run on a register's padding.
template <typename Lambda>
constexpr Function oneByOne(Lambda /*lambda*/) {
  return {Lanewise<Lambda>::onWords};
}

} // namespace openreg::machine
