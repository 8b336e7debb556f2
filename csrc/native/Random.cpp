// Random numbers. PyTorch's template checks the arguments, as it does for the CPU and CUDA.
//
// A random kernel may run late, but the numbers must follow the order of the calls. So the host
// gives the kernel a copy of the generator's state, and moves the generator past the numbers that
// the kernel will draw. CUDA does the same with Philox offsets.
#include <ATen/CPUGeneratorImpl.h>
#include <ATen/native/DistributionTemplates.h>
#include <ATen/ops/uniform_cpu_dispatch.h>

#include <mutex>

#include "native/Operators.h"
#include "native/minimal/WindowTensor.h"
#include "runtime/Generator.h"
#include "runtime/Launch.h"
#include "runtime/handlers/CaptureHandler.h"

namespace openreg::native {
namespace {

/// Takes the next `words` 32-bit words from `engine`, as a generator that will give them.
at::Generator reserve(at::Generator& engine, int64_t words) {
  auto* const generator = engine.get<at::CPUGeneratorImpl>();
  const std::scoped_lock lock(engine.mutex());
  at::Generator reserved = engine.clone();
  at::mt19937 after = generator->engine();
  for (int64_t i = 0; i < words; ++i) {
    after();
  }
  generator->set_engine(after);
  return reserved;
}

template <typename Generator>
struct Uniform {
  void operator()(
      const at::TensorIteratorBase& iter,
      double from,
      double to,
      const std::optional<Generator>& generator) const {
    const at::Tensor& out = iter.output();
    at::Generator engine = engineOf(generator, out.device().index());
    const Stream stream = currentStream();
    // Recorded work takes new numbers at each replay, so there the host's step is part of it.
    const bool isRecorded = captureIdOf(stream) != 0;
    if (!isRecorded) {
      engine = reserve(engine, out.numel() * (out.scalar_type() == at::kDouble ? 2 : 1));
    }
    auto kernel = makeKernel([=, values = writableOverWindow(out)]() mutable {
      const BareDispatch bare;
      at::cpu::uniform_(values, from, to, engine);
    });
    submit({{"aten::uniform_", {}, {&out}}, stream, std::move(kernel), {}, /*onHost=*/isRecorded});
  }
};

} // namespace

at::Tensor& uniform_(
    at::Tensor& self, double from, double to, std::optional<at::Generator> generator) {
  return at::native::templates::uniform_impl_<Uniform, at::Generator>(
      self, from, to, std::move(generator));
}

} // namespace openreg::native
