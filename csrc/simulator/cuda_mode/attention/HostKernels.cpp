#include "simulator/cuda_mode/attention/HostKernels.h"

#include <ATen/ceil_div.h>
#include <ATen/core/PhiloxRNGEngine.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/stack.h>
#include <ATen/ops/where.h>
#include <ATen/ops/zeros.h>

#include <limits>

#include "aten/fallback/FallbackPlan.h"
#include "simulator/cards/Samplers.h"
#include "simulator/cuda_mode/attention/Sequences.h"

namespace openreg::attention {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
/// Queries are taken this many at a time, which bounds the host's memory.
constexpr int64_t kQueriesAtOnce = 256;

/// Through the chain's steps, which make 16-bit floats fast on any CPU.
c10::Stack callCpuFlash(const c10::OperatorHandle& op, c10::Stack stack) {
  runKernelSteps({planFor(op), op, c10::DispatchKeySet(c10::DispatchKey::CPU), stack, nullptr});
  return stack;
}

/// The bias as (batch, heads, queries, keys), with size 1 wherever it broadcasts.
Tensor compactBias(const Problem& problem, const Sequences& part) {
  if (!problem.bias.defined()) {
    return {};
  }
  Tensor bias = problem.bias;
  while (bias.dim() < 4) {
    bias = bias.unsqueeze(0);
  }
  for (int64_t dim = 0; dim < 3; ++dim) {
    if (bias.stride(dim) == 0 && bias.size(dim) > 1) {
      bias = bias.narrow(dim, 0, 1);
    }
  }
  return part.batchRows(bias);
}

/// The key that is level with the first query.
int64_t diagonalOf(const Problem& problem, const Sequences& part) {
  return problem.alignsEnds ? part.keys - part.queries : 0;
}

/// If the CPU's flash kernel can do this work, whether it must be told that it is causal.
std::optional<bool> causalityForCpuFlash(const Problem& problem, const Sequences& part) {
  const int64_t diagonal = diagonalOf(problem, part);
  const bool seesAllBefore =
      problem.keysBefore == kUnlimited || problem.keysBefore >= diagonal + part.queries - 1;
  const bool seesAllAfter =
      problem.keysAfter == kUnlimited || diagonal + problem.keysAfter >= part.keys - 1;
  const bool isCausal = problem.keysAfter == 0 && diagonal == 0;
  const bool isPlain = problem.dropout == 0 && problem.softCap == 0 &&
      !problem.alibiSlopes.defined() && problem.key.size(-1) == problem.value.size(-1) &&
      problem.key.size(-2) == problem.value.size(-2) && problem.query.stride(-1) == 1;
  if (!isPlain || part.keys == 0 || !seesAllBefore || !(seesAllAfter || isCausal)) {
    return std::nullopt;
  }
  return !seesAllAfter;
}

/// Attention written out in float32, for some of the queries of `part`.
class Block {
 public:
  Block(const Problem& problem, const Sequences& part, int64_t firstQuery)
      : problem_(problem),
        part_(part),
        firstQuery_(firstQuery),
        queries_(std::min(kQueriesAtOnce, part.queries - firstQuery)) {}

  /// The block's share of a tensor that is (batch, heads, queries, ...).
  Tensor rows(const Tensor& tensor) const {
    return tensor.size(2) == 1 ? tensor : tensor.narrow(2, firstQuery_, queries_);
  }

  /// The scaled products, after any soft cap.
  Tensor cappedScores(const Tensor& query, const Tensor& key) const {
    const Tensor scores = rows(query).matmul(key.mT()).mul_(problem_.scale);
    const double cap = problem_.softCap;
    return cap == 0 ? scores : scores.div_(cap).tanh_().mul_(cap);
  }

  /// Adds the bias and ALiBi, and hides the keys outside the window.
  Tensor masked(const Tensor& scores) const {
    if (problem_.bias.defined()) {
      scores.add_(rows(compactBias(problem_, part_)));
    }
    const int64_t level = firstQuery_ + diagonalOf(problem_, part_);
    const Tensor distance = at::arange(part_.keys, at::kLong)
                                .sub(at::arange(level, level + queries_, at::kLong).unsqueeze(1));
    if (problem_.alibiSlopes.defined()) {
      const Tensor slopes = problem_.alibiSlopes.reshape({-1, scores.size(1), 1, 1});
      // Causal flash attention counts from the first key, which shifts a whole row by one amount.
      const Tensor penalty =
          problem_.keysAfter == 0 ? at::arange(part_.keys, at::kLong).neg() : distance.abs();
      scores.sub_(part_.batchRows(slopes).mul(penalty));
    }
    if (problem_.keysBefore != kUnlimited) {
      scores.masked_fill_(distance.lt(-problem_.keysBefore), -kInfinity);
    }
    if (problem_.keysAfter != kUnlimited) {
      scores.masked_fill_(distance.gt(problem_.keysAfter), -kInfinity);
    }
    return scores;
  }

  /// Which weights dropout keeps.
  Tensor kept() const {
    const auto bitsOf = [](const Tensor& state) {
      return *static_cast<const uint64_t*>(state.const_data_ptr());
    };
    const int64_t heads = problem_.query.size(-2);
    std::vector<Tensor> numbers;
    for (int64_t head = part_.first * heads; head < (part_.first + part_.count) * heads; ++head) {
      numbers.push_back(dropoutNumbers(
          bitsOf(problem_.seed), bitsOf(problem_.offset), head, firstQuery_, queries_, part_.keys));
    }
    return at::stack(numbers).view({part_.count, heads, queries_, -1}).gt(problem_.dropout);
  }

  /// What dropout multiplies the weights by.
  Tensor dropoutFactors() const {
    return kept().to(at::kFloat).mul_(problem_.dropout < 1 ? 1 / (1 - problem_.dropout) : 0);
  }

 private:
  const Problem& problem_;
  const Sequences& part_;
  int64_t firstQuery_;
  int64_t queries_;
};

/// In float32, with a head for each of the queries'.
Tensor ungrouped(const Tensor& tensor, int64_t heads) {
  const Tensor wide = tensor.to(at::kFloat);
  return heads == wide.size(1) ? wide : wide.repeat_interleave(heads / wide.size(1), 1);
}

/// Flash attention takes keys in tiles, from the last to the first, and records each tile's weights
/// as they are before it has seen the rest: over the largest score so far, and not normalized.
Tensor weightsAsRecorded(const Tensor& scores, int64_t features) {
  int64_t tile = features <= 32 ? 128 : 64;
  if (features > 96 && features <= 128) {
    tile = 32;
  }
  const int64_t keys = scores.size(-1);
  const Tensor tiles = at::constant_pad_nd(scores, {0, at::round_up(keys, tile) - keys}, -kInfinity)
                           .unflatten(-1, {-1, tile});
  const Tensor largest = std::get<0>(tiles.amax(-1, true).flip(-2).cummax(-2)).flip(-2);
  return tiles.sub(largest).exp_().nan_to_num_(0).flatten(-2).narrow(-1, 0, keys);
}

void attendInBlocks(const Problem& problem, const Sequences& part, const Outputs& outputs) {
  const Tensor query = part.queryRows(problem.query).to(at::kFloat);
  const Tensor key = ungrouped(part.keyRows(problem.key), query.size(1));
  const Tensor value = ungrouped(part.keyRows(problem.value), query.size(1));
  for (int64_t firstQuery = 0; firstQuery < part.queries; firstQuery += kQueriesAtOnce) {
    const Block block(problem, part, firstQuery);
    const Tensor scores = block.masked(block.cappedScores(query, key));
    const Tensor logSumExp = scores.logsumexp(-1, true);
    const Tensor seesNothing = logSumExp.isneginf();
    if (outputs.weights.defined() && part.keys > 0) {
      const Tensor weights = weightsAsRecorded(scores, query.size(-1));
      const Tensor record = part.batchRows(outputs.weights).narrow(2, 0, part.queries);
      block.rows(record).narrow(3, 0, part.keys).copy_(at::where(block.kept(), weights, -weights));
    }
    const Tensor weights = scores.sub_(logSumExp.masked_fill(seesNothing, 0)).exp_();
    if (problem.dropout > 0 && part.keys > 0) {
      weights.mul_(block.dropoutFactors());
    }
    block.rows(part.queryRows(outputs.output)).copy_(weights.matmul(value));
    if (outputs.logSumExp.defined()) {
      logSumExp.masked_fill_(seesNothing, problem.emptyLogSumExp);
      block.rows(part.statistics(outputs.logSumExp)).copy_(logSumExp.squeeze(-1));
    }
  }
}

void differentiateInBlocks(
    const Problem& problem,
    const Sequences& part,
    const Outputs& outputs,
    const Tensor& gradOutput,
    const Tensor& gradLogSumExp,
    const Gradients& gradients) {
  const Tensor query = part.queryRows(problem.query).to(at::kFloat);
  const Tensor key = ungrouped(part.keyRows(problem.key), query.size(1));
  const Tensor value = ungrouped(part.keyRows(problem.value), query.size(1));
  const Tensor grad = part.queryRows(gradOutput).to(at::kFloat);
  const Tensor logSumExp = part.statistics(outputs.logSumExp).unsqueeze(-1);
  // Each row's weighted mean of the gradients of its weights.
  const Tensor mean = grad.mul(part.queryRows(outputs.output)).sum(-1, true);
  if (gradLogSumExp.defined()) {
    mean.sub_(part.statistics(gradLogSumExp).unsqueeze(-1));
  }
  const Tensor gradKey = at::zeros(key.sizes(), at::kFloat);
  const Tensor gradValue = at::zeros(value.sizes(), at::kFloat);

  for (int64_t firstQuery = 0; firstQuery < part.queries; firstQuery += kQueriesAtOnce) {
    const Block block(problem, part, firstQuery);
    const Tensor capped = block.cappedScores(query, key);
    const Tensor capSlope =
        problem.softCap == 0 ? Tensor() : capped.div(problem.softCap).square_().neg_().add_(1);
    const Tensor weights = block.masked(capped).sub_(block.rows(logSumExp)).exp_();
    const Tensor gradWeights = block.rows(grad).matmul(value.mT());
    Tensor usedWeights = weights;
    if (problem.dropout > 0 && part.keys > 0) {
      const Tensor factors = block.dropoutFactors();
      gradWeights.mul_(factors);
      usedWeights = weights.mul(factors);
    }
    gradValue.add_(usedWeights.mT().matmul(block.rows(grad)));
    const Tensor gradScores = gradWeights.sub_(block.rows(mean)).mul_(weights);
    if (gradients.bias.defined()) {
      block.rows(part.batchRows(gradients.bias)).copy_(gradScores);
    }
    if (capSlope.defined()) {
      gradScores.mul_(capSlope);
    }
    gradScores.mul_(problem.scale);
    block.rows(part.queryRows(gradients.query)).copy_(gradScores.matmul(key));
    gradKey.add_(gradScores.mT().matmul(block.rows(query)));
  }

  const auto addUpGroups = [&](const Tensor& target, const Tensor& perQueryHead) {
    const int64_t heads = target.size(-2);
    const int64_t group = perQueryHead.size(1) / heads;
    part.keyRows(target).copy_(perQueryHead.unflatten(1, {heads, group}).sum(2));
  };
  addUpGroups(gradients.key, gradKey);
  addUpGroups(gradients.value, gradValue);
}

c10::IValue orNone(const Tensor& tensor) {
  return tensor.defined() ? c10::IValue(tensor) : c10::IValue();
}

} // namespace

Tensor dropoutNumbers(
    uint64_t seed,
    uint64_t offset,
    int64_t head,
    int64_t firstQuery,
    int64_t queries,
    int64_t keys) {
  const Tensor numbers = at::empty({queries, keys}, at::kFloat);
  auto* next = numbers.mutable_data_ptr<float>();
  for (int64_t query = firstQuery; query < firstQuery + queries; ++query) {
    // Each call has a key of its own, and each row a sequence. CUDA's kernels draw differently.
    at::Philox4_32 words(seed ^ (offset * 0x9E3779B97F4A7C15), (head << 32) + query, 0);
    next = std::generate_n(next, keys, [&] { return cards::toUniform(words()); });
  }
  return numbers;
}

void attendOnHost(const Problem& problem, const Outputs& outputs) {
  static const auto flash = findOperator("aten::_scaled_dot_product_flash_attention_for_cpu");
  if (outputs.weights.defined()) {
    outputs.weights.zero_();
  }
  if (outputs.logSumExp.defined() && outputs.logSumExp.size(-1) != problem.query.size(-3)) {
    outputs.logSumExp.fill_(kInfinity); // Its padding.
  }
  for (const Sequences& part : Sequences::of(problem)) {
    if (part.count == 0 || part.queries == 0) {
      continue;
    }
    const std::optional<bool> isCausal = causalityForCpuFlash(problem, part);
    if (!isCausal) {
      attendInBlocks(problem, part, outputs);
      continue;
    }
    const c10::Stack results = callCpuFlash(
        flash,
        {part.queryRows(problem.query), part.keyRows(problem.key), part.keyRows(problem.value), 0.0,
         *isCausal, orNone(compactBias(problem, part)), problem.scale});
    part.queryRows(outputs.output).copy_(results[0].toTensor());
    if (outputs.logSumExp.defined()) {
      part.statistics(outputs.logSumExp).copy_(results[1].toTensor());
    }
  }
}

void differentiateOnHost(
    const Problem& problem,
    const Outputs& outputs,
    const Tensor& gradOutput,
    const Tensor& gradLogSumExp,
    const Gradients& gradients) {
  static const auto flash =
      findOperator("aten::_scaled_dot_product_flash_attention_for_cpu_backward");
  for (const Sequences& part : Sequences::of(problem)) {
    if (part.count == 0) {
      continue;
    }
    const std::optional<bool> isCausal = causalityForCpuFlash(problem, part);
    if (!isCausal || part.queries == 0 || gradients.bias.defined() || gradLogSumExp.defined()) {
      differentiateInBlocks(problem, part, outputs, gradOutput, gradLogSumExp, gradients);
      continue;
    }
    const c10::Stack results = callCpuFlash(
        flash,
        {part.queryRows(gradOutput), part.queryRows(problem.query), part.keyRows(problem.key),
         part.keyRows(problem.value), part.queryRows(outputs.output),
         part.statistics(outputs.logSumExp), 0.0, *isCausal, orNone(compactBias(problem, part)),
         problem.scale});
    part.queryRows(gradients.query).copy_(results[0].toTensor());
    part.keyRows(gradients.key).copy_(results[1].toTensor());
    part.keyRows(gradients.value).copy_(results[2].toTensor());
  }
}

} // namespace openreg::attention
