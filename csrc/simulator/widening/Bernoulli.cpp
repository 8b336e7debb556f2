#include "simulator/widening/Bernoulli.h"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/ops/bernoulli_native.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/equal_native.h>

#include <cmath>
#include <mutex>
#include <span>

#include "aten/fallback/Layouts.h"
#include "native/minimal/WindowTensor.h"

namespace openreg::widening {
namespace {

/// The CPU compares `p` with a fraction whose 53 bits are the low ones of two words.
template <typename Element>
void drawElements(const at::Tensor& mask, double p, at::Generator& generator) {
  constexpr int kBits = 53;
  const auto limit = static_cast<uint64_t>(std::ceil(std::ldexp(p, kBits)));
  const std::array<Element, 2> values{Element(0.0F), Element(1.0F)};
  const std::scoped_lock lock(generator.mutex());
  auto* const source = generator.get<at::CPUGeneratorImpl>();
  at::mt19937 engine = source->engine();
  for (Element& element : std::span(mask.mutable_data_ptr<Element>(), mask.numel())) {
    const uint64_t high = engine() & ((uint32_t{1} << (kBits - 32U)) - 1);
    element = values[((high << 32U) | engine()) < limit];
  }
  source->set_engine(engine);
}

bool drawInline(const c10::OperatorHandle& /*op*/, c10::Stack& stack) {
  const auto arguments = torch::jit::last(stack, 3);
  const at::Tensor& mask = arguments[0].toTensor();
  const double p = arguments[1].toDouble();
  auto generator = arguments[2].toOptional<at::Generator>();
  constexpr int64_t kFewest = 1024; // The engine's state is copied twice.
  if (!generator || !(p >= 0 && p <= 1) || !isPlain(mask) || mask.is_neg() ||
      mask.numel() < kFewest || !mask.is_non_overlapping_and_dense()) {
    return false;
  }
  switch (mask.scalar_type()) {
    case at::kFloat:
      drawElements<float>(mask, p, *generator);
      break;
    case at::kHalf:
      drawElements<at::Half>(mask, p, *generator);
      break;
    case at::kBFloat16:
      drawElements<at::BFloat16>(mask, p, *generator);
      break;
    default:
      return false;
  }
  torch::jit::drop(stack, 2);
  return true;
}

bool cpuDrawsAlike() {
  const native::BareDispatch bare;
  at::Tensor theirs = at::empty({64}, at::kFloat);
  const at::Tensor ours = at::empty({64}, at::kFloat);
  at::native::bernoulli_(theirs, 0.5, at::detail::createCPUGenerator());
  at::Generator generator = at::detail::createCPUGenerator();
  drawElements<float>(ours, 0.5, generator);
  return at::native::cpu_equal(ours, theirs);
}

} // namespace

HostKernel findBernoulli(const c10::OperatorHandle& op) {
  const bool applies = op.operator_name() == c10::OperatorName("aten::bernoulli_", "float");
  return applies && cpuDrawsAlike() ? drawInline : HostKernel();
}

} // namespace openreg::widening
