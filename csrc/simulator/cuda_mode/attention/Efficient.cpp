// torch's memory-efficient attention. See Note [Fused attention].
#include <ATen/Context.h>
#include <ATen/ceil_div.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/stack.h>

#include "runtime/Device.h"
#include "simulator/cards/Card.h"
#include "simulator/cuda_mode/attention/Choice.h"
#include "simulator/cuda_mode/attention/HostKernels.h"
#include "simulator/cuda_mode/attention/NamedCall.h"
#include "simulator/cuda_rules/Workspaces.h"

namespace openreg::attention::efficient {
namespace {

using rules::Temporary;

/// The values of `custom_mask_type`.
enum class Mask : std::uint8_t { None, CausalFromTopLeft, CausalFromBottomRight };

/// A call with its tensors as (batch, tokens, heads, features). Packed ones have a batch of one.
struct Call {
  /// The operators that start with `_scaled_dot_product` have heads before tokens.
  Call(const NamedCall& named, bool hasHeadsFirst)
      : hasHeadsFirst(hasHeadsFirst),
        query(tokensFirst(named.tensor("query"))),
        key(tokensFirst(named.tensor("key"))),
        value(tokensFirst(named.tensor("value"))) {
    problem.queryStarts = named.tensor("cu_seqlens_q");
    problem.keyStarts = named.tensor("cu_seqlens_k");
    problem.keyLengths = named.tensor("seqlen_k");
    problem.bias = named.tensor(hasHeadsFirst ? "attn_bias" : "bias");
    const bool isPacked = problem.queryStarts.defined();
    TORCH_CHECK(isPacked == problem.keyStarts.defined(), "Expected both cu_seqlens, or neither");
    TORCH_CHECK(!isPacked || query.size(0) == 1, "cu_seqlen only supports batch_size=1");
    TORCH_CHECK(!isPacked || !problem.bias.defined(), "cu seqlen + bias not supported");
    problem.query = forKernel(query);
    problem.key = forKernel(key);
    problem.value = forKernel(value);
    problem.scale = scaleFor(query, named["scale"].toOptional<double>());
    problem.dropout = named["dropout_p"].toDouble();

    auto mask = Mask::None;
    if (!hasHeadsFirst) {
      mask = static_cast<Mask>(named["custom_mask_type"].toInt());
    } else if (named["is_causal"].toBool()) {
      mask = Mask::CausalFromTopLeft;
    }
    problem.keysAfter = mask == Mask::None ? kUnlimited : 0;
    problem.alignsEnds = mask == Mask::CausalFromBottomRight;
    if (const int64_t window = named["window_size"].toOptional<int64_t>().value_or(0); window > 0) {
      TORCH_CHECK(mask != Mask::None, "LocalAttention only supported in causal mode");
      problem.keysBefore = window - 1;
    }

    batch = isPacked ? problem.queryStarts.numel() - 1 : query.size(0);
    queries = isPacked ? named["max_seqlen_q"].toInt() : query.size(1);
    keys = isPacked ? named["max_seqlen_k"].toInt() : key.size(1);
    check();
  }

  Tensor tokensFirst(const Tensor& tensor) const {
    TORCH_CHECK(tensor.dim() == 4, "Expected 4 dimensions, but got shape ", tensor.sizes());
    return hasHeadsFirst ? swapHeadsAndTokens(tensor) : tensor;
  }

  Tensor forKernel(const Tensor& tensor) const {
    return problem.queryStarts.defined() ? tensor.squeeze(0) : tensor;
  }

  int64_t heads() const {
    return query.size(2);
  }

  void check() const {
    TORCH_CHECK(
        rules::hasDtype(query, {at::kFloat, at::kHalf, at::kBFloat16}),
        "Only fp32, half & bf16 supported at the moment");
    checkOperands(problem);
    TORCH_CHECK(key.size(2) == value.size(2), "The key and the value must have equally many heads");
    const int64_t alignment = efficientAlignment(query);
    const bool hasKernel = query.size(3) % alignment == 0 && value.size(3) % alignment == 0 &&
        (query.scalar_type() != at::kBFloat16 || cards::cardOrDefault().has(Feature::Bfloat16));
    TORCH_CHECK(hasKernel, "cutlassF: no kernel found to launch!");
    const Tensor& bias = problem.bias;
    if (!bias.defined()) {
      return;
    }
    TORCH_CHECK(
        bias.dtype() == query.dtype(), "invalid dtype for bias - should match query's dtype");
    TORCH_CHECK(bias.dim() == 4, "Bias expected in BMHK format");
    const std::array shape{batch, heads(), queries, keys};
    TORCH_CHECK(
        bias.sizes() == c10::IntArrayRef(shape), "attn_bias: wrong shape. Expected ",
        c10::IntArrayRef(shape), ", but got ", bias.sizes());
    TORCH_CHECK(
        bias.stride(3) == 1, "attn_bias: wrong alignment (last dimension must be contiguous)");
    for (int64_t dim = 0; dim < 3; ++dim) {
      TORCH_CHECK(
          bias.size(dim) <= 1 || bias.stride(dim) % alignment == 0,
          "attn_bias is not correctly aligned. attn_bias.stride(", dim, ") = ", bias.stride(dim),
          ", and should be a multiple of ", alignment, ".");
    }
  }

  bool hasHeadsFirst;
  Tensor query;
  Tensor key;
  Tensor value;
  Problem problem;
  int64_t batch;
  int64_t queries; ///< Of the longest sequence.
  int64_t keys;
};

/// The output, the log-sum-exp, the seed, the offset and, without `hasHeadsFirst`, two lengths.
template <bool hasHeadsFirst>
c10::Stack forward(const NamedCall& named) {
  Call call(named, hasHeadsFirst);
  Problem& problem = call.problem;
  const Tensor& query = call.query;
  const DeviceGuard guard(query.device().index());
  const Tensor seed = at::empty({}, query.options().dtype(at::kLong));
  const Tensor offset = at::empty({}, seed.options());
  if (problem.dropout > 0) {
    problem.seed = seed;
    problem.offset = offset;
    drawDropoutState(problem, call.batch * call.heads() * query.size(1) * call.key.size(1));
  }
  const Tensor output =
      at::empty({query.size(0), query.size(1), call.heads(), call.value.size(3)}, query.options());
  const bool keepsSums = named["compute_log_sumexp"].toBool();
  const Tensor logSumExp = at::empty(
      {call.batch, call.heads(), keepsSums ? at::round_up<int64_t>(call.queries, 32) : 0},
      query.options().dtype(at::kFloat));
  attend(problem, {call.forKernel(output), keepsSums ? logSumExp : Tensor()});
  // Registers hold a row of at most 128 sums. A wider one in 16 bits is summed in float32 apart.
  const int64_t widest = std::max(query.size(3), output.size(3));
  if (profile().hasCudasFootprint() && widest > 128 && output.itemsize() == 2) {
    rules::hold({Temporary(output.numel() * sizeof(float))});
  }
  if constexpr (hasHeadsFirst) {
    return {swapHeadsAndTokens(output), logSumExp, seed, offset};
  }
  return {output, logSumExp, seed, offset, call.queries, call.keys};
}

/// The queries and the keys that a block of the backward kernel takes.
struct Tiles {
  int64_t queries;
  int64_t keys;
};

Tiles backwardTiles(const Call& call, int64_t features) {
  const Card& card = cards::cardOrDefault();
  const bool hasRoom = card.has(Feature::LargeSharedMemory);
  if (features <= 64) {
    return {64, 64};
  }
  if (call.query.itemsize() == 4) {
    return {hasRoom ? 128 : 64, 64};
  }
  if (features > 128) {
    return {128, 64};
  }
  if (hasRoom) {
    return {128, 128};
  }
  // Cards since Ampere keep more of a tile in shared memory, so a tall one may not fit.
  const bool fitsTall = !card.has(Feature::Tf32) || (features <= 96 && call.problem.dropout == 0);
  return {fitsTall ? 128 : 64, 64};
}

/// It holds the float32 sums of the query's gradient, in tiles that each have a lock, and those of
/// the key and the value where registers cannot.
size_t backwardWorkspace(const Call& call) {
  const int64_t features = call.query.size(3);
  const int64_t widest = std::max(features, call.value.size(3));
  const Tiles tiles = backwardTiles(call, widest);
  constexpr int64_t kLockSize = 4;
  int64_t floats = at::ceil_div(call.queries, tiles.queries) * at::ceil_div(features, tiles.keys) *
      (tiles.queries * tiles.keys + kLockSize);
  const int64_t blocks = call.batch * call.heads();
  if (call.query.itemsize() == 2 && widest > tiles.queries) {
    int64_t splits = at::globalContext().deterministicAlgorithms()
        ? 1
        : std::min(at::ceil_div(call.keys, tiles.keys), 200 / std::max<int64_t>(blocks, 1));
    floats += std::max<int64_t>(splits, 1) * tiles.keys *
        (at::round_up(features, tiles.queries) + at::round_up(call.value.size(3), tiles.queries));
  }
  return blocks * floats * sizeof(float);
}

template <bool hasHeadsFirst>
c10::Stack backward(const NamedCall& named) {
  if (!named.tensor("grad_out_").defined()) {
    return {Tensor(), Tensor(), Tensor(), Tensor()};
  }
  Call call(named, hasHeadsFirst);
  Problem& problem = call.problem;
  const DeviceGuard guard(call.query.device().index());
  const Tensor gradOutput = call.tokensFirst(named.tensor("grad_out_")).contiguous();
  if (problem.dropout > 0) {
    problem.seed = named.tensor("philox_seed").to(call.query.device());
    problem.offset = named.tensor("philox_offset").to(call.query.device());
  }
  const auto gradientOf = [](const Tensor& input) {
    return at::empty(input.sizes(), input.options());
  };
  Gradients gradients{gradientOf(call.query), gradientOf(call.key), gradientOf(call.value)};
  const bool wantsBias = hasHeadsFirst ? named["grad_input_mask"].toBoolList().get(3)
                                       : named["bias_requires_grad"].toBool();
  if (wantsBias && problem.bias.defined()) {
    const std::array padded{
        call.batch, call.heads(), call.queries, at::round_up<int64_t>(call.keys, 16)};
    gradients.bias = at::empty(padded, problem.bias.options()).narrow(3, 0, call.keys);
  }
  differentiate(
      problem, {call.forKernel(call.tokensFirst(named.tensor("out"))), named.tensor("logsumexp")},
      call.forKernel(gradOutput), Tensor(),
      {call.forKernel(gradients.query), call.forKernel(gradients.key),
       call.forKernel(gradients.value), gradients.bias});
  if (profile().hasCudasFootprint()) {
    const int64_t group = call.heads() / call.key.size(2);
    const int64_t copies = group > 1 ? group : 0; // Each query head has its own key and value.
    rules::hold(
        {Temporary(copies * call.key.nbytes()), Temporary(copies * call.value.nbytes()),
         Temporary(call.query.numel() / call.query.size(3) * sizeof(float)),
         Temporary(backwardWorkspace(call))});
  }
  // Transposing twice gives back the caller's order.
  return {
      call.tokensFirst(gradients.query), call.tokensFirst(gradients.key),
      call.tokensFirst(gradients.value), gradients.bias};
}

/// The numbers that dropout would compare with its probability. torch's tests ask for them.
c10::Stack fillDropoutNumbers(const NamedCall& call) {
  const Tensor& self = call.tensor("self");
  TORCH_CHECK(
      self.dim() == 4 && self.is_contiguous(), "Expected a contiguous tensor of 4 dimensions");
  std::vector<Tensor> heads(self.size(0) * self.size(1));
  for (int64_t head = 0; head < std::ssize(heads); ++head) {
    heads[head] = dropoutNumbers(
        call["seed"].toInt(), call["offset"].toInt(), head, 0, self.size(2), self.size(3));
  }
  return {self.copy_(at::stack(heads).view(self.sizes()))};
}

} // namespace

TORCH_LIBRARY_IMPL(aten, PrivateUse1, m) {
  implement<forward<false>>(m, "_efficient_attention_forward");
  implement<backward<false>>(m, "_efficient_attention_backward");
  implement<forward<true>>(m, "_scaled_dot_product_efficient_attention");
  implement<backward<true>>(m, "_scaled_dot_product_efficient_attention_backward");
  implement<fillDropoutNumbers>(m, "_fill_mem_eff_dropout_mask_");
}

} // namespace openreg::attention::efficient
