// A random kernel may run late, but the numbers must follow the order of the calls. So the host
// gives the kernel a copy of the generator's state, and moves the generator past the numbers that
// the kernel will draw. CUDA does the same with Philox offsets.
#include <ATen/CPUGeneratorImpl.h>
#include <ATen/Dispatch.h>
#include <ATen/OpMathType.h>
#include <ATen/core/DistributionsHelper.h>

#include <mutex>

#include "native/Grid.h"
#include "native/Kernels.h"

namespace openreg::native {
namespace {

/// Random bits for torch's distributions, in the order that a CPU generator gives them.
struct RandomBits {
  uint32_t random() {
    return state();
  }

  uint64_t random64() {
    const uint64_t high = state();
    return (high << 32) | state();
  }

  at::mt19937 state;
};

/// Takes the next `words` 32-bit words from `engine`.
RandomBits reserve(at::Generator& engine, int64_t words) {
  auto* const generator = engine.get<at::CPUGeneratorImpl>();
  const std::scoped_lock lock(engine.mutex());
  const RandomBits bits{generator->engine()};
  at::mt19937 after = bits.state;
  for (int64_t i = 0; i < words; ++i) {
    after();
  }
  generator->set_engine(after);
  return bits;
}

template <typename T>
void launchUniform(
    const at::TensorIteratorBase& iter, double from, double to, at::Generator& engine) {
  using Wide = at::opmath_type<T>;
  const at::uniform_real_distribution<Wide> uniform(from, to);
  const int64_t words = iter.numel() * static_cast<int64_t>(sizeof(Wide) / sizeof(uint32_t));
  const auto draw = [=](const Grid& grid, RandomBits& bits) {
    const auto loop = [&](char** data, const int64_t* strides, int64_t size0, int64_t size1) {
      for (int64_t j = 0; j < size1; ++j) {
        for (int64_t i = 0; i < size0; ++i) {
          const auto value = static_cast<T>(uniform(&bits));
          // Rounding may reach `to`, which the range excludes.
          *reinterpret_cast<T*>(data[0] + (i * strides[0]) + (j * strides[1])) =
              value == static_cast<T>(to) ? static_cast<T>(from) : value;
        }
      }
    };
    grid.serial(loop, 0, grid.numel());
  };
  constexpr std::string_view kOp = "aten::uniform_";
  if (const Stream stream = currentStream();
      iter.numel() > 0 && notify(&Handler::captureId, stream) != 0) {
    // Each replay of recorded work takes new numbers, so that step has to be recorded too.
    const Operands operands(iter);
    auto kernel = makeKernel([=, grid = Grid(iter)]() mutable {
      RandomBits bits = reserve(engine, words);
      draw(grid, bits);
    });
    submit({{kOp, {}, operands.writes}, stream, std::move(kernel), {}, /*onHost=*/true});
    return;
  }
  launchOver(kOp, iter, [draw, bits = reserve(engine, words)](const Grid& grid) mutable {
    draw(grid, bits);
  });
}

} // namespace

template <>
void uniformKernel<kIsa>(
    const at::TensorIteratorBase& iter, double from, double to, at::Generator engine) {
  AT_DISPATCH_FLOATING_TYPES_AND2(at::kHalf, at::kBFloat16, iter.dtype(), "uniform_openreg", [&] {
    launchUniform<scalar_t>(iter, from, to, engine);
  });
}

} // namespace openreg::native
