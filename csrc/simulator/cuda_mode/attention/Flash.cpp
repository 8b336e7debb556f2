#include "simulator/cuda_mode/attention/Flash.h"

#include <ATen/Context.h>
#include <ATen/ceil_div.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/empty_like.h>

#include <cmath>

#include "runtime/Device.h"
#include "simulator/cards/Card.h"
#include "simulator/cuda_mode/attention/NamedCall.h"
#include "simulator/cuda_rules/Workspaces.h"

namespace openreg::attention {
namespace {

using rules::Temporary;

constexpr int64_t kTile = 128; ///< Lengths are rounded up to it.

struct FlashSizes {
  explicit FlashSizes(const FlashCall& call)
      : isPacked(call.problem.queryStarts.defined()),
        batch(isPacked ? call.problem.queryStarts.numel() - 1 : call.problem.query.size(0)),
        heads(call.problem.query.size(-2)),
        keyHeads(call.problem.key.size(-2)),
        queries(isPacked ? call.mostQueries : call.problem.query.size(1)),
        keys(call.mostKeys > 0 ? call.mostKeys : call.problem.key.size(-3)),
        features(call.problem.query.size(-1)),
        roundedFeatures(at::round_up<int64_t>(features, features <= 128 ? 32 : 64)) {}

  bool isPacked;
  int64_t batch;
  int64_t heads;
  int64_t keyHeads;
  int64_t queries;
  int64_t keys;
  int64_t features;
  int64_t roundedFeatures;
};

void checkFlash(const Problem& problem) {
  TORCH_CHECK(
      cards::cardOrDefault().has(Feature::FlashAttention),
      "FlashAttention only supports Ampere GPUs or newer.");
  TORCH_CHECK(
      rules::hasDtype(problem.query, {at::kHalf, at::kBFloat16}),
      "FlashAttention only support fp16 and bf16 data type");
  checkOperands(problem);
  const int64_t features = problem.query.size(-1);
  TORCH_CHECK(features <= 256, "FlashAttention forward only supports head dimension at most 256");
  TORCH_CHECK(features % 8 == 0, "head_size must be a multiple of 8, but is ", features);
  TORCH_CHECK(
      problem.value.sizes() == problem.key.sizes(), "v must have shape ", problem.key.sizes());
  TORCH_CHECK(problem.dropout < 1, "p_dropout must be below 1");
  TORCH_CHECK(
      problem.softCap == 0 || problem.dropout == 0, "Softcapping does not support dropout for now");
  if (problem.blockTable.defined()) {
    TORCH_CHECK(
        problem.key.size(1) % 256 == 0, "Paged KV cache block size must be divisible by 256");
  }
  if (const Tensor& slopes = problem.alibiSlopes; slopes.defined()) {
    TORCH_CHECK(slopes.scalar_type() == at::kFloat, "ALiBi slopes must have dtype fp32");
    TORCH_CHECK(
        slopes.dim() <= 2 && slopes.size(-1) == problem.query.size(-2),
        "ALiBi slopes must have shape (heads) or (batch, heads), but have ", slopes.sizes());
  }
}

/// With too few blocks to fill the card, a row's keys are split among several. It takes the fewest
/// splits whose last wave of blocks is nearly as full as any.
int64_t chooseSplits(int64_t blocks, int64_t keyTiles) {
  const int64_t resident = 2 * cards::cardOrDefault().multiProcessorCount;
  if (5 * blocks >= 4 * resident) {
    return 1;
  }
  std::vector<float> fullness(std::min<int64_t>({128, resident, keyTiles}) + 1, 0);
  for (int64_t splits = 1; splits < std::ssize(fullness); ++splits) {
    if (splits == 1 || at::ceil_div(keyTiles, splits) != at::ceil_div(keyTiles, splits - 1)) {
      const float waves = static_cast<float>(blocks * splits) / static_cast<float>(resident);
      fullness[splits] = waves / std::ceil(waves);
    }
  }
  const double enough = 0.85 * std::ranges::max(fullness);
  const auto first = std::ranges::find_if(fullness, [&](float each) { return each >= enough; });
  return std::max<int64_t>(1, first - fullness.begin());
}

void holdPartialOutputs(const Problem& problem, const FlashSizes& sizes, int64_t splits) {
  // One query for each of a group of heads counts as a group of queries for one head.
  const bool foldsGroups = sizes.queries == 1 && sizes.heads > sizes.keyHeads &&
      problem.keysBefore == kUnlimited && !problem.alibiSlopes.defined();
  if (problem.dropout > 0 || sizes.batch == 0 || (sizes.isPacked && !foldsGroups)) {
    return;
  }
  const int64_t heads = foldsGroups ? sizes.keyHeads : sizes.heads;
  const int64_t queries = foldsGroups ? sizes.heads / sizes.keyHeads : sizes.queries;
  int64_t keyTile = sizes.features <= 128 ? 128 : 64;
  if (sizes.features <= 64) {
    keyTile = 256;
  }
  if (splits < 1) {
    const int64_t blocks = sizes.batch * heads * at::ceil_div<int64_t>(queries, 64);
    splits = chooseSplits(blocks, at::ceil_div(sizes.keys, keyTile));
  }
  if (splits > 1) {
    const size_t sums = splits * sizes.batch * heads * queries * sizeof(float);
    rules::hold({Temporary(sums), Temporary(sums * sizes.roundedFeatures)});
  }
}

/// The query's gradient is summed in float32, and each query head has its own key and value.
void holdBackwardTemporaries(
    const Problem& problem, const FlashSizes& sizes, bool isDeterministic) {
  const int64_t rows = sizes.isPacked ? problem.query.size(0) + (kTile * sizes.batch)
                                      : sizes.batch * at::round_up(sizes.queries, kTile);
  const size_t rowSums = rows * sizes.heads * sizeof(float);
  const int64_t blocks = std::max<int64_t>(1, sizes.batch * sizes.heads);
  const int64_t copies =
      isDeterministic ? at::ceil_div(cards::cardOrDefault().multiProcessorCount, blocks) : 1;
  const size_t ungrouped =
      sizes.heads > sizes.keyHeads ? problem.key.nbytes() * (sizes.heads / sizes.keyHeads) : 0;
  rules::hold(
      {Temporary(rowSums), Temporary(copies * rowSums * sizes.roundedFeatures),
       Temporary(ungrouped), Temporary(ungrouped)});
}

void useDropoutState(Problem& problem, const Tensor& state) {
  if (problem.dropout > 0) {
    problem.seed = state.select(0, 0);
    problem.offset = state.select(0, 1);
  }
}

} // namespace

void setFlashWindow(Problem& problem, bool isCausal, int64_t before, int64_t after) {
  problem.keysBefore = std::max(before, kUnlimited);
  problem.keysAfter = isCausal ? 0 : std::max(after, kUnlimited);
  problem.alignsEnds = true;
  problem.emptyLogSumExp = std::numeric_limits<double>::infinity();
}

FlashResults flashForward(FlashCall call, Tensor output, bool recordsWeights, int64_t splits) {
  Problem& problem = call.problem;
  checkFlash(problem);
  TORCH_CHECK(
      !recordsWeights || problem.dropout > 0,
      "return_softmax is only supported when p_dropout > 0.0");
  const Tensor& query = problem.query;
  const DeviceGuard guard(query.device().index());
  const FlashSizes sizes(call);
  if (!output.defined()) {
    output = at::empty_like(query);
  }
  TORCH_CHECK(output.dtype() == query.dtype(), "Output must have the same dtype as inputs");
  TORCH_CHECK(output.sizes() == query.sizes(), "out must have shape ", query.sizes());

  FlashResults results{.outputs = {.output = std::move(output)}};
  const at::TensorOptions floats = query.options().dtype(at::kFloat);
  results.outputs.logSumExp = sizes.isPacked
      ? at::empty({sizes.heads, query.size(0)}, floats)
      : at::empty({sizes.batch, sizes.heads, sizes.queries}, floats);
  if (recordsWeights) {
    results.outputs.weights = at::empty(
        {sizes.batch, sizes.heads, at::round_up(sizes.queries, kTile),
         at::round_up(sizes.keys, kTile)},
        query.options());
  }
  results.dropoutState = at::empty({2}, query.options().dtype(at::kUInt64));
  useDropoutState(problem, results.dropoutState);
  if (problem.dropout > 0) {
    drawDropoutState(problem, sizes.batch * sizes.heads * 32);
  }
  attend(problem, results.outputs);
  if (profile().hasCudasFootprint()) {
    holdPartialOutputs(problem, sizes, splits);
  }
  return results;
}

void flashBackward(
    FlashCall call,
    const FlashResults& forward,
    const Tensor& gradOutput,
    const Tensor& gradLogSumExp,
    bool isDeterministic,
    Gradients& gradients) {
  Problem& problem = call.problem;
  checkFlash(problem);
  TORCH_CHECK(
      gradOutput.dtype() == problem.query.dtype(), "query and dout must have the same dtype");
  TORCH_CHECK(gradOutput.sizes() == problem.query.sizes(), "dout must have the shape of the query");
  const DeviceGuard guard(problem.query.device().index());
  for (const auto& [gradient, input] :
       {std::pair(&gradients.query, &problem.query), std::pair(&gradients.key, &problem.key),
        std::pair(&gradients.value, &problem.value)}) {
    if (!gradient->defined()) {
      *gradient = at::empty_like(*input);
    }
    TORCH_CHECK(
        gradient->sizes() == input->sizes() && gradient->dtype() == input->dtype(),
        "dq, dk and dv must have the shapes and the dtype of q, k and v");
  }
  useDropoutState(problem, forward.dropoutState);
  differentiate(problem, forward.outputs, gradOutput, gradLogSumExp, gradients);
  if (profile().hasCudasFootprint()) {
    holdBackwardTemporaries(problem, FlashSizes(call), isDeterministic);
  }
}

// torch's operators.

namespace {

/// The operators that start with `_scaled_dot_product` have heads before tokens.
FlashCall readFlashCall(const NamedCall& call, bool hasHeadsFirst) {
  FlashCall flash;
  Problem& problem = flash.problem;
  const auto operand = [&](std::string_view name) {
    const Tensor& tensor = call.tensor(name);
    TORCH_CHECK(!hasHeadsFirst || tensor.dim() == 4, name, " must have 4 dimensions");
    return hasHeadsFirst ? tensor.transpose(1, 2) : tensor;
  };
  problem.query = operand("query");
  problem.key = operand("key");
  problem.value = operand("value");
  problem.scale = scaleFor(problem.query, call["scale"].toOptional<double>());
  problem.dropout = call["dropout_p"].toDouble();
  const auto window = [&](std::string_view name) {
    return hasHeadsFirst ? kUnlimited : call[name].toOptional<int64_t>().value_or(kUnlimited);
  };
  setFlashWindow(
      problem, call["is_causal"].toBool(), window("window_size_left"), window("window_size_right"));
  if (hasHeadsFirst) {
    return flash;
  }
  problem.alibiSlopes = call.tensor("alibi_slopes");
  problem.queryStarts = call.tensor("cum_seq_q");
  if (problem.queryStarts.defined()) {
    problem.keyStarts = call.tensor("cum_seq_k");
    problem.keyLengths = call.tensor("seqused_k");
    problem.blockTable = call.tensor("block_table");
    flash.mostQueries = call["max_q"].toInt();
    flash.mostKeys = call["max_k"].toInt();
  }
  TORCH_CHECK(
      problem.keyStarts.defined() || problem.blockTable.defined() == problem.queryStarts.defined(),
      "cumulative_sequence_length_q and cumulative_sequence_length_k must be both set or both not "
      "set");
  return flash;
}

/// The output, the log-sum-exp, the state, a tensor that nothing reads, and the debug mask.
c10::Stack forwardResults(const NamedCall& call, bool hasHeadsFirst) {
  const FlashCall flash = readFlashCall(call, hasHeadsFirst);
  const auto [outputs, state] = flashForward(
      flash, call.tensor("out"), call["return_debug_mask"].toBool(),
      call["num_splits"].toOptional<int64_t>().value_or(0));
  const Tensor& output = outputs.output;
  return {
      hasHeadsFirst ? output.transpose(1, 2) : output, outputs.logSumExp, state,
      at::empty({}, state.options()),
      outputs.weights.defined() ? outputs.weights : at::empty({0}, output.options())};
}

c10::Stack flashAttentionForward(const NamedCall& call) {
  return forwardResults(call, /*hasHeadsFirst=*/false);
}

c10::Stack flashAttentionForwardInPlace(const NamedCall& call) {
  return {flashAttentionForward(call)[1]};
}

c10::Stack scaledDotProductFlash(const NamedCall& call) {
  c10::Stack results = forwardResults(call, /*hasHeadsFirst=*/true);
  results.insert(
      results.begin() + 2,
      {Tensor(), Tensor(), call.tensor("query").size(2), call.tensor("key").size(2)});
  return results;
}

template <bool hasHeadsFirst>
c10::Stack flashAttentionBackward(const NamedCall& call) {
  if (!call.tensor("grad_out").defined()) {
    return {Tensor(), Tensor(), Tensor()};
  }
  const auto tokensFirst = [](const Tensor& tensor) {
    return hasHeadsFirst ? tensor.transpose(1, 2) : tensor;
  };
  const Tensor gradOutput = tokensFirst(call.tensor("grad_out")).contiguous();
  const FlashResults forward{
      {tokensFirst(call.tensor("out")).contiguous(), call.tensor("logsumexp")},
      call.tensor(hasHeadsFirst ? "philox_seed" : "rng_state")};
  const at::Context& context = at::globalContext();
  Gradients gradients;
  flashBackward(
      readFlashCall(call, hasHeadsFirst), forward, gradOutput, call.tensor("grad_logsumexp"),
      context.deterministicAlgorithms() && !context.deterministicAlgorithmsWarnOnly(), gradients);
  return {tokensFirst(gradients.query), tokensFirst(gradients.key), tokensFirst(gradients.value)};
}

} // namespace

TORCH_LIBRARY_IMPL(aten, PrivateUse1, m) {
  implement<flashAttentionForward>(m, "_flash_attention_forward");
  implement<flashAttentionForwardInPlace>(m, "_flash_attention_forward_no_dropout_inplace");
  implement<flashAttentionBackward<false>>(m, "_flash_attention_backward");
  implement<scaledDotProductFlash>(m, "_scaled_dot_product_flash_attention");
  implement<flashAttentionBackward<true>>(m, "_scaled_dot_product_flash_attention_backward");
}

} // namespace openreg::attention
