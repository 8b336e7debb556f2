// The elementwise distributions. PyTorch's templates check the arguments, as they do for CUDA.
//
// A draw of four words gives a thread one value in each of four lanes, or of two for 64 bits.
// With T threads, element `(draw * lanes + lane) * T + thread` gets it.
#include <ATen/AccumulateType.h>
#include <ATen/Dispatch_v2.h>
#include <ATen/Parallel.h>
#include <ATen/ceil_div.h>
#include <ATen/core/TransformationHelper.h>
#include <ATen/native/DistributionTemplates.h>
#include <ATen/ops/cos_cpu_dispatch.h>
#include <ATen/ops/from_blob.h>
#include <ATen/ops/log_cpu_dispatch.h>
#include <ATen/ops/sin_cpu_dispatch.h>
#include <ATen/ops/sqrt_cpu_dispatch.h>
#include <torch/version.h>

#include <numbers>

#include "simulator/cards/Samplers.h"

namespace openreg::cards {
namespace {

namespace templates = at::native::templates;
namespace transformation = at::transformation;
using at::Tensor;
using Iterator = at::TensorIteratorBase;

/// Threads that are computed together: enough to hide the cost of calling ATen.
constexpr int64_t kBatch = 4096;

template <typename Value>
constexpr int64_t kLanes = sizeof(Words) / sizeof(Value);

/// Raw bits for an integer, and a uniform number for a float.
template <typename Value>
Value laneOf(const Words& words, int64_t lane) {
  if constexpr (std::is_same_v<Value, uint32_t>) {
    return words[lane];
  } else if constexpr (std::is_same_v<Value, uint64_t>) {
    return uint64_t{words[2 * lane]} << 32U | words[2 * lane + 1];
  } else if constexpr (std::is_same_v<Value, float>) {
    return toUniform(words[lane]);
  } else {
    const uint64_t bits = words[2 * lane] ^ (uint64_t{words[2 * lane + 1]} << 21U);
    return static_cast<double>(bits) * 0x1p-53 + 0x1p-54;
  }
}

/// Turns pairs of uniform numbers into pairs of normal ones. ATen's functions are vectorized.
template <typename Real>
void boxMuller(Real* first, Real* second, int64_t count) {
  std::array<Real, kBatch> sines;
  const auto over = [&](Real* data) {
    return at::from_blob(data, {count}, c10::CppTypeToScalarType<Real>::value);
  };
  Tensor radius = over(first);
  Tensor angle = over(second);
  Tensor sine = over(sines.data());
  at::cpu::log_(radius);
  for (int64_t i = 0; i < count; ++i) {
    first[i] *= -2;
    second[i] *= 2 * std::numbers::pi_v<Real>;
  }
  at::cpu::sqrt_(radius);
  at::cpu::sin_out(sine, angle);
  at::cpu::cos_(angle);
  for (int64_t i = 0; i < count; ++i) {
    second[i] *= first[i];
    first[i] *= sines[i];
  }
}

/// Where `count` values that follow each other belong.
template <typename Value>
using Store = c10::function_ref<void(const Value* values, int64_t count, void* target)>;

template <typename Value>
void fillValues(Iterator& iter, Engine& engine, bool isNormal, Store<Value> store) {
  const int64_t size = iter.numel();
  if (size == 0) {
    return;
  }
  const int64_t threads = threadsFor(size);
  const int64_t rounds = at::ceil_div(size, threads * kLanes<Value>);
  const Draws draws = engine.reserve(4 * rounds);
  if (!iter.can_use_32bit_indexing()) { // CUDA then starts a kernel for each part.
    for (at::TensorIterator& part : iter.with_32bit_indexing()) {
      fillValues(part, engine, isNormal, store);
    }
    return;
  }
  const Tensor dense = iter.is_contiguous() ? Tensor() : at::empty({size}, iter.dtype());
  auto* const out = static_cast<char*>(dense.defined() ? dense.data_ptr() : iter.data_ptr(0));
  const int64_t width = iter.element_size(0);
  const int64_t batches = at::ceil_div(threads, kBatch);
  at::parallel_for(0, rounds * batches, 2, [&](int64_t begin, int64_t end) {
    std::array<std::array<Value, kBatch>, kLanes<Value>> lanes;
    for (int64_t item = begin; item < end; ++item) {
      const int64_t draw = item / batches;
      const int64_t first = item % batches * kBatch;
      const auto start = [&](int64_t lane) {
        return (draw * kLanes<Value> + lane) * threads + first;
      };
      const int64_t count = std::min({kBatch, threads - first, size - start(0)});
      for (int64_t i = 0; i < count; ++i) {
        const Words words = draws.of(first + i, draw);
        for (int64_t lane = 0; lane < kLanes<Value>; ++lane) {
          lanes[lane][i] = laneOf<Value>(words, lane);
        }
      }
      for (int64_t lane = 0; lane < kLanes<Value> && start(lane) < size; ++lane) {
        if constexpr (std::is_floating_point_v<Value>) {
          if (isNormal && lane % 2 == 0) {
            boxMuller(lanes[lane].data(), lanes[lane + 1].data(), count);
          }
        }
        store(lanes[lane].data(), std::min(count, size - start(lane)), out + start(lane) * width);
      }
    }
  });
  if (dense.defined()) { // The iterator lists its fastest dimension first, in bytes.
    const at::DimVector sizes(iter.shape().rbegin(), iter.shape().rend());
    at::DimVector strides(iter.strides(0).rbegin(), iter.strides(0).rend());
    std::ranges::for_each(strides, [&](int64_t& stride) { stride /= width; });
    at::from_blob(iter.data_ptr(0), sizes, strides, iter.dtype()).copy_(dense.view(sizes));
  }
}

/// Gives each element `transform` of its value.
template <typename Element, typename Value, typename Transform>
void fill(
    Iterator& iter, const MaybeGenerator& generator, Transform transform, bool isNormal = false) {
  const auto store = [&](const Value* values, int64_t count, void* target) {
    for (int64_t i = 0; i < count; ++i) {
      static_cast<Element*>(target)[i] = static_cast<Element>(transform(values[i]));
    }
  };
  fillValues<Value>(iter, philox(generator), isNormal, store);
}

template <typename Element>
using Real = std::conditional_t<std::is_same_v<Element, double>, double, float>;

/// Rounds once, as a GPU does. A product of floats is exact in a double.
float multiplyAdd(float a, float b, float c) {
  return static_cast<float>(static_cast<double>(a) * b + c);
}

double multiplyAdd(double a, double b, double c) {
  return std::fma(a, b, c);
}

/// `body` is called with a value of the dtype.
template <typename Body>
void withFloat(const Iterator& iter, Body body) {
  AT_DISPATCH_FLOATING_TYPES_AND2(
      at::kHalf, at::kBFloat16, iter.dtype(), "distribution_cuda", [&] { body(scalar_t()); });
}

template <typename Body>
void withNumber(const Iterator& iter, Body body) {
  AT_DISPATCH_V2(
      iter.dtype(), "random_cuda", [&] { body(scalar_t()); }, AT_EXPAND(AT_ALL_TYPES), at::kBool,
      at::kHalf, at::kBFloat16, AT_EXPAND(AT_BAREBONES_UNSIGNED_TYPES));
}

template <typename>
struct Uniform {
  void operator()(Iterator& iter, double from, double to, const MaybeGenerator& generator) const {
    withFloat(iter, [&]<typename T>(T) {
      const auto low = static_cast<T>(from);
      const auto high = static_cast<T>(to);
      const auto range = static_cast<Real<T>>(high - low);
      fill<T, Real<T>>(iter, generator, [=](Real<T> uniform) {
        const auto value = static_cast<T>(multiplyAdd(uniform, range, static_cast<Real<T>>(low)));
        return value == high ? low : value; // From (low, high] to [low, high).
      });
    });
  }
};

template <typename>
struct Normal {
  void operator()(
      const Tensor& self, double mean, double std, const MaybeGenerator& generator) const {
    auto iter = at::TensorIterator::borrowing_nullary_op(self);
    withFloat(iter, [&]<typename T>(T) {
      const auto scale = [=](Real<T> x) { return multiplyAdd(x, Real<T>(std), Real<T>(mean)); };
      fill<T, Real<T>>(iter, generator, scale, /*isNormal=*/true);
    });
  }
};

template <typename>
struct LogNormal {
  void operator()(Iterator& iter, double mean, double std, const MaybeGenerator& generator) const {
    withFloat(iter, [&]<typename T>(T) {
      const auto scale = [=](Real<T> x) {
        return std::exp(multiplyAdd(x, Real<T>(std), Real<T>(mean)));
      };
      fill<T, Real<T>>(iter, generator, scale, /*isNormal=*/true);
    });
  }
};

template <typename>
struct Cauchy {
  void operator()(
      Iterator& iter, double median, double sigma, const MaybeGenerator& generator) const {
    withFloat(iter, [&]<typename T>(T) {
      fill<T, Real<T>>(iter, generator, [=](Real<T> uniform) {
        return transformation::cauchy<Real<T>>(uniform, median, sigma);
      });
    });
  }
};

template <typename>
struct Geometric {
  void operator()(Iterator& iter, double p, const MaybeGenerator& generator) const {
    withNumber(iter, [&]<typename T>(T) {
      fill<T, Real<T>>(iter, generator, [=](Real<T> uniform) {
        return transformation::geometric<Real<T>>(uniform, p);
      });
    });
  }
};

/// Never zero, since `multinomial` divides by it.
template <typename Value>
Value minusLog(Value uniform) {
  return std::max(-std::log(uniform), std::numeric_limits<Value>::epsilon() / 2);
}

/// `-log(1 - u)`, from the end of the word's range at which a float loses none of its bits.
float minusLogOfComplement(uint32_t word) {
  if (word >= 0xFFFFFF) {
    return -std::log(toUniform(~word));
  }
  const float u = toUniform(word);
  return u * (1 + u / 2 + u * u / 3);
}

template <typename>
struct Exponential {
  void operator()(Iterator& iter, double rate, const MaybeGenerator& generator) const {
    withFloat(iter, [&]<typename T>(T) {
      if constexpr (std::is_same_v<T, double> || TORCH_VERSION_MINOR < 16) {
        fill<T, Real<T>>(iter, generator, [=](Real<T> u) { return minusLog(u) / Real<T>(rate); });
      } else {
        const float least = std::numeric_limits<T>::denorm_min();
        fill<T, uint32_t>(iter, generator, [=](uint32_t word) {
          return std::max(minusLogOfComplement(word), least) / static_cast<float>(rate);
        });
      }
    });
  }
};

template <typename>
struct Bernoulli {
  void operator()(const Tensor& self, double p, const MaybeGenerator& generator) const {
    auto iter = at::TensorIterator::borrowing_nullary_op(self);
    withNumber(iter, [&]<typename T>(T) {
      fill<T, Real<T>>(iter, generator, [=](Real<T> uniform) { return uniform < Real<T>(p); });
    });
  }

  /// This kernel alone gives a thread four neighbours.
  void operator()(const Tensor& self, const Tensor& p, const MaybeGenerator& generator) const {
    const Draws draws = philox(generator).reserve(10);
    TORCH_CHECK(
        p.is_floating_point(), "expected probabilities tensor to have floating type, got ",
        p.scalar_type());
    const Tensor chance = p.to(self.scalar_type() == at::kDouble ? at::kDouble : at::kFloat);
    TORCH_CHECK(
        chance.ge(0).logical_and_(chance.le(1)).all().item<bool>(),
        "Expected p_in >= 0 && p_in <= 1 to be true, but got false.");
    const Tensor uniform = at::empty({at::ceil_div<int64_t>(self.numel(), 4), 4}, at::kFloat);
    auto* const values = uniform.mutable_data_ptr<float>();
    at::parallel_for(0, uniform.size(0), kBatch, [&](int64_t begin, int64_t end) {
      for (int64_t thread = begin; thread < end; ++thread) {
        std::ranges::transform(draws.of(thread, 0), values + 4 * thread, toUniform);
      }
    });
    const Tensor shaped = uniform.view(-1).narrow(0, 0, self.numel()).view(self.sizes());
    self.copy_(shaped.le(chance.expand(self.sizes())));
  }
};

template <typename>
struct Integers {
  void operator()(
      Iterator& iter, uint64_t range, int64_t base, const MaybeGenerator& generator) const {
    withNumber(iter, [&]<typename T>(T) {
      const auto reduce = [=](auto bits) {
        return transformation::uniform_int_from_to<T>(bits, range, base);
      };
      // The remainder of 32 bits would be uneven over a larger range.
      range >= 1U << 28U ? fill<T, uint64_t>(iter, generator, reduce)
                         : fill<T, uint32_t>(iter, generator, reduce);
    });
  }

  /// All of int64's range.
  void operator()(Iterator& iter, const MaybeGenerator& generator) const {
    withNumber(iter, [&]<typename T>(T) {
      fill<T, uint64_t>(iter, generator, transformation::uniform_int_full_range<T, uint64_t>);
    });
  }
};

/// From zero to the largest integer that the dtype holds exactly.
template <typename>
struct Naturals {
  void operator()(Iterator& iter, const MaybeGenerator& generator) const {
    withNumber(iter, [&]<typename T>(T) {
      using Bits = std::conditional_t<sizeof(T) == 8, uint64_t, uint32_t>;
      fill<T, Bits>(
          iter, generator, [](Bits bits) { return transformation::uniform_int<T>(bits); });
    });
  }
};

using G = at::Generator;

Tensor& integersBelow(Tensor& self, int64_t to, MaybeGenerator generator) {
  return integers(self, 0, to, std::move(generator));
}

template <typename Mean, typename Std>
Tensor normal(Mean mean, Std std, MaybeGenerator generator) {
  return templates::normal_impl<Normal, G>(mean, std, std::move(generator));
}

template <typename Mean, typename Std>
Tensor& normalOut(Mean mean, Std std, MaybeGenerator generator, Tensor& out) {
  return templates::normal_out_impl<Normal, G>(out, mean, std, std::move(generator));
}

template <typename Probability>
Tensor& bernoulli(Tensor& self, Probability p, MaybeGenerator generator) {
  return templates::bernoulli_impl_<Bernoulli, G>(self, p, std::move(generator));
}

Tensor& bernoulliOut(const Tensor& p, MaybeGenerator generator, Tensor& out) {
  return templates::bernoulli_out_impl<Bernoulli, G>(out, p, std::move(generator));
}

const bool distributionsAreAdded = addSamplers({
    {"aten::bernoulli.out", sampler<bernoulliOut>()},
    {"aten::bernoulli_.Tensor", sampler<bernoulli<const Tensor&>>()},
    {"aten::bernoulli_.float", sampler<bernoulli<double>>()},
    {"aten::cauchy_", sampler<templates::cauchy_impl_<Cauchy, G>>()},
    {"aten::exponential_", sampler<exponential>()},
    {"aten::geometric_", sampler<templates::geometric_impl_<Geometric, G>>()},
    {"aten::log_normal_", sampler<templates::log_normal_impl_<LogNormal, G>>()},
    {"aten::normal.Tensor_Tensor", sampler<normal<const Tensor&, const Tensor&>>()},
    {"aten::normal.Tensor_Tensor_out", sampler<normalOut<const Tensor&, const Tensor&>>()},
    {"aten::normal.Tensor_float", sampler<normal<const Tensor&, double>>()},
    {"aten::normal.Tensor_float_out", sampler<normalOut<const Tensor&, double>>()},
    {"aten::normal.float_Tensor", sampler<normal<double, const Tensor&>>()},
    {"aten::normal.float_Tensor_out", sampler<normalOut<double, const Tensor&>>()},
    {"aten::normal_", sampler<templates::normal_impl_<Normal, G>>()},
    {"aten::random_", sampler<templates::random_impl<Naturals, G>>()},
    {"aten::random_.from", sampler<integers>()},
    {"aten::random_.to", sampler<integersBelow>()},
    {"aten::uniform_", sampler<templates::uniform_impl_<Uniform, G>>()},
});

} // namespace

Tensor& exponential(Tensor& self, double rate, MaybeGenerator generator) {
  return templates::exponential_impl_<Exponential, G>(self, rate, std::move(generator));
}

Tensor& integers(Tensor& self, int64_t from, std::optional<int64_t> to, MaybeGenerator generator) {
  return templates::random_from_to_impl<Integers, G>(self, from, to, std::move(generator));
}

} // namespace openreg::cards
