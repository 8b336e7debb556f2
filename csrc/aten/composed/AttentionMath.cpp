// The attention that the CPU's flash kernel cannot do, as two operators that only the CPU has. The
// fallback runs them, so the (queries x keys) matrices are never in device memory.
#include <ATen/CPUGeneratorImpl.h>
#include <ATen/ExpandUtils.h>
#include <ATen/ops/_safe_softmax.h>
#include <ATen/ops/_softmax_backward_data.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/empty_like.h>
#include <ATen/ops/ones.h>
#include <torch/library.h>

#include <cmath>
#include <limits>
#include <mutex>

#include "aten/composed/AttentionMath.h"

namespace openreg::native {
namespace {

using at::Tensor;

/// Attention up to the softmax, spelled out in the precision and the order of core's math
/// backend, which is what the CPU runs when flash cannot.
struct Weights {
  Weights(
      const Tensor& rawQuery,
      const Tensor& rawKey,
      const Tensor& rawValue,
      const Tensor& bias,
      bool causal,
      std::optional<double> scale) {
    const c10::ScalarType dtype = c10::promoteTypes(rawQuery.scalar_type(), c10::kFloat);
    const auto perQueryHead = [&](const Tensor& tensor) {
      const int64_t group = rawQuery.size(kHeads) / tensor.size(kHeads);
      return group == 1 ? tensor.to(dtype) : tensor.to(dtype).repeat_interleave(group, kHeads);
    };
    // Each factor takes half of the scale, so that their product cannot overflow first.
    const double full = scale.value_or(1 / std::sqrt(static_cast<double>(rawQuery.size(-1))));
    keyScale = std::sqrt(std::abs(full));
    queryScale = std::copysign(keyScale, full);
    query = rawQuery.to(dtype).mul(queryScale);
    key = perQueryHead(rawKey).mul(keyScale);
    value = perQueryHead(rawValue);

    scores = query.matmul(key.mT());
    if (bias.defined()) {
      scores.add_(bias);
    }
    if (causal) {
      const Tensor all =
          at::ones({query.size(-2), key.size(-2)}, query.options().dtype(c10::kBool));
      scores.masked_fill_(all.triu(1), -std::numeric_limits<double>::infinity());
    }
    probabilities = at::_safe_softmax(scores, -1);
  }

  /// From the largest probability, which spares a second pass of exp. Like flash, it gives 0 for
  /// a row that is masked out.
  Tensor logsumexp() const {
    const Tensor largest = probabilities.amax(-1);
    return scores.amax(-1).sub_(largest.log()).masked_fill_(largest.eq(0), 0);
  }

  double queryScale;
  double keyScale;
  Tensor query;
  Tensor key;
  Tensor value;
  Tensor scores;
  Tensor probabilities;
};

/// The factors that dropout multiplies by, drawn as the CPU draws them.
Tensor drawNoise(const Tensor& like, double dropout, const at::Generator& generator) {
  Tensor noise = at::empty_like(like);
  return dropout == 1 ? noise.zero_() : noise.bernoulli_(1 - dropout, generator).div_(1 - dropout);
}

at::Generator generatorAt(const Tensor& state) {
  at::Generator generator = at::detail::createCPUGenerator();
  generator.set_state(state);
  return generator;
}

/// Adds up the gradients of the query heads that shared a head of `input`.
Tensor sumGroups(const Tensor& grad, const Tensor& input) {
  const int64_t heads = input.size(kHeads);
  return (grad.size(kHeads) == heads ? grad : grad.unflatten(kHeads, {heads, -1}).sum(kHeads + 1))
      .to(input.scalar_type());
}

MathResults attendOnHost(
    const Tensor& query,
    const Tensor& key,
    const Tensor& value,
    const std::optional<Tensor>& bias,
    double dropout,
    bool causal,
    bool returnsWeights,
    std::optional<double> scale,
    std::optional<at::Generator> generator) {
  const Weights weights(query, key, value, bias.value_or(Tensor()), causal, scale);
  const Tensor logsumexp = weights.logsumexp();
  const Tensor& kept = weights.probabilities;
  Tensor state = at::empty({0}, query.options().dtype(at::kByte));
  if (dropout > 0) {
    // Through a replica, since the draw must start from the state that is returned.
    at::Generator& engine = generator.value();
    const std::scoped_lock lock(engine.mutex());
    state = engine.get_state();
    const at::Generator replica = generatorAt(state);
    kept.mul_(drawNoise(kept, dropout, replica));
    engine.set_state(replica.get_state());
  }
  return {
      kept.matmul(weights.value).to(query.scalar_type()), logsumexp, state,
      returnsWeights ? kept.to(query.scalar_type()) : at::empty({0}, query.options())};
}

MathResults differentiateOnHost(
    const Tensor& gradOutput,
    const Tensor& query,
    const Tensor& key,
    const Tensor& value,
    const std::optional<Tensor>& bias,
    double dropout,
    bool causal,
    bool wantsBias,
    std::optional<double> scale,
    const std::optional<Tensor>& state) {
  const Weights weights(query, key, value, bias.value_or(Tensor()), causal, scale);
  const Tensor grad = gradOutput.to(weights.value.scalar_type());
  Tensor kept = weights.probabilities;
  Tensor gradProbabilities = grad.matmul(weights.value.mT());
  if (dropout > 0) {
    Tensor noise = kept.is_meta() ? at::empty_like(kept)
                                  : drawNoise(kept, dropout, generatorAt(state.value()));
    gradProbabilities.mul_(noise);
    kept = noise.mul_(kept);
  }
  const Tensor gradScores =
      at::_softmax_backward_data(gradProbabilities, weights.probabilities, -1, grad.scalar_type());
  return {
      gradScores.matmul(weights.key).mul_(weights.queryScale).to(query.scalar_type()),
      sumGroups(weights.query.mT().matmul(gradScores).mT().mul(weights.keyScale), key),
      sumGroups(kept.mT().matmul(grad), value),
      wantsBias ? at::sum_to(gradScores, bias.value().sizes()).to(bias.value().scalar_type())
                : at::empty({0}, query.options())};
}

} // namespace

// A graph's capture needs the meta kernels.
TORCH_LIBRARY_FRAGMENT(openreg, m) {
  m.def(
      "_attention_math(Tensor query, Tensor key, Tensor value, Tensor? bias, float dropout, "
      "bool causal, bool returns_weights, float? scale, Generator? generator) "
      "-> (Tensor, Tensor, Tensor, Tensor)");
  m.def(
      "_attention_math_backward(Tensor grad, Tensor query, Tensor key, Tensor value, Tensor? bias, "
      "float dropout, bool causal, bool wants_bias, float? scale, Tensor? state) "
      "-> (Tensor, Tensor, Tensor, Tensor)");
  for (const c10::DispatchKey key : {c10::DispatchKey::CPU, c10::DispatchKey::Meta}) {
    m.impl("_attention_math", key, TORCH_FN(attendOnHost));
    m.impl("_attention_math_backward", key, TORCH_FN(differentiateOnHost));
  }
}

} // namespace openreg::native
