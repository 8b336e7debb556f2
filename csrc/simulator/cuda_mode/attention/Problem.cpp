// The operators through which a `Problem` reaches its CPU kernel.
#include "simulator/cuda_mode/attention/Problem.h"

#include <ATen/CPUGeneratorImpl.h>
#include <torch/library.h>

#include <cmath>
#include <cstring>

#include "aten/rules/Vocabulary.h"
#include "simulator/cards/Samplers.h"
#include "simulator/cuda_mode/attention/HostKernels.h"

namespace openreg::attention {
namespace {

constexpr std::string_view kProblemSchema =
    "Tensor query, Tensor key, Tensor value, Tensor? bias, Tensor? alibi_slopes, "
    "Tensor? query_starts, Tensor? key_starts, Tensor? key_lengths, Tensor? key_paddings, "
    "Tensor? cache_rows, Tensor? block_table, Tensor? seed, Tensor? offset, float scale, "
    "float soft_cap, float dropout, int keys_before, int keys_after, bool aligns_ends, "
    "float empty_log_sum_exp";

/// In the order of that schema.
template <typename AnyProblem>
auto fieldsOf(AnyProblem& problem) {
  return std::tie(
      problem.query, problem.key, problem.value, problem.bias, problem.alibiSlopes,
      problem.queryStarts, problem.keyStarts, problem.keyLengths, problem.keyPaddings,
      problem.cacheRows, problem.blockTable, problem.seed, problem.offset, problem.scale,
      problem.softCap, problem.dropout, problem.keysBefore, problem.keysAfter, problem.alignsEnds,
      problem.emptyLogSumExp);
}

template <typename Value>
c10::IValue boxed(const Value& value) {
  if constexpr (std::is_same_v<Value, Tensor>) {
    return value.defined() ? c10::IValue(value) : c10::IValue();
  } else {
    return value;
  }
}

template <typename... Values>
void callWith(const c10::OperatorHandle& op, const std::tuple<Values...>& arguments) {
  c10::Stack stack;
  stack.reserve(sizeof...(Values));
  std::apply([&](const auto&... each) { (stack.push_back(boxed(each)), ...); }, arguments);
  const c10::impl::ExcludeDispatchKeyGuard belowAutograd(
      c10::autograd_dispatch_keyset_with_ADInplaceOrView | c10::autocast_dispatch_keyset);
  op.callBoxed(stack);
}

/// Takes the arguments off `stack`, into references of their types.
template <typename... Values>
void unbox(c10::Stack& stack, const std::tuple<Values&...>& targets) {
  const c10::IValue* next = &torch::jit::peek(stack, 0, sizeof...(Values));
  const auto assign = [&]<typename Value>(Value& target) {
    if constexpr (std::is_same_v<Value, Tensor>) {
      target = rules::tensorOf(*next++);
    } else {
      target = (next++)->to<Value>();
    }
  };
  std::apply([&](auto&... each) { (assign(each), ...); }, targets);
  torch::jit::drop(stack, sizeof...(Values));
}

template <typename AnyProblem, typename AnyOutputs>
auto forwardArguments(AnyProblem& problem, AnyOutputs& outputs) {
  return std::tuple_cat(
      fieldsOf(problem), std::tie(outputs.output, outputs.logSumExp, outputs.weights));
}

template <typename AnyProblem, typename AnyOutputs, typename AnyTensor, typename AnyGradients>
auto backwardArguments(
    AnyProblem& problem,
    AnyOutputs& outputs,
    AnyTensor& gradOutput,
    AnyTensor& gradLogSumExp,
    AnyGradients& gradients) {
  return std::tuple_cat(
      fieldsOf(problem), std::tie(outputs.output, outputs.logSumExp, gradOutput, gradLogSumExp),
      std::tie(gradients.query, gradients.key, gradients.value, gradients.bias));
}

void forwardKernel(const c10::OperatorHandle& /*op*/, c10::Stack* stack) {
  Problem problem;
  Outputs outputs;
  unbox(*stack, forwardArguments(problem, outputs));
  attendOnHost(problem, outputs);
}

void backwardKernel(const c10::OperatorHandle& /*op*/, c10::Stack* stack) {
  Problem problem;
  Outputs outputs;
  Tensor gradOutput;
  Tensor gradLogSumExp;
  Gradients gradients;
  unbox(*stack, backwardArguments(problem, outputs, gradOutput, gradLogSumExp, gradients));
  differentiateOnHost(problem, outputs, gradOutput, gradLogSumExp, gradients);
}

/// These operators have no results, so a graph's capture has nothing to work out.
void metaKernel(const c10::OperatorHandle& op, c10::Stack* stack) {
  torch::jit::drop(*stack, op.schema().arguments().size());
}

void storeState(const Tensor& seed, const Tensor& offset, const cards::Draws& draws) {
  std::memcpy(seed.mutable_data_ptr(), &draws.seed, sizeof(draws.seed));
  std::memcpy(offset.mutable_data_ptr(), &draws.offset, sizeof(draws.offset));
}

void drawFromCpuEngine(
    const Tensor& seed, const Tensor& offset, int64_t /*words*/, cards::MaybeGenerator generator) {
  const std::scoped_lock lock(generator.value().mutex());
  storeState(seed, offset, {generator->get<at::CPUGeneratorImpl>()->random64(), 0});
}

void drawFromPhilox(
    const Tensor& seed,
    const Tensor& offset,
    int64_t words,
    const cards::MaybeGenerator& generator) {
  storeState(seed, offset, cards::philox(generator).reserve(words));
}

const bool dropoutStateIsSampled =
    cards::addSamplers({{"openreg::_attention_dropout_state", cards::sampler<drawFromPhilox>()}});

} // namespace

TORCH_LIBRARY_FRAGMENT(openreg, m) {
  const std::string forward = c10::str(
      "_fused_attention(", kProblemSchema,
      ", Tensor(a!) output, Tensor(b!)? log_sum_exp, Tensor(c!)? weights) -> ()");
  const std::string backward = c10::str(
      "_fused_attention_backward(", kProblemSchema,
      ", Tensor output, Tensor log_sum_exp, Tensor grad_output, Tensor? grad_log_sum_exp, "
      "Tensor(a!) grad_query, Tensor(b!) grad_key, Tensor(c!) grad_value, Tensor(d!)? grad_bias) "
      "-> ()");
  m.def(forward.c_str());
  m.def(backward.c_str());
  m.def(
      "_attention_dropout_state(Tensor(a!) seed, Tensor(b!) offset, int words, "
      "Generator? generator) -> ()");
  using Kernel = torch::CppFunction;
  m.impl("_fused_attention", c10::kCPU, Kernel::makeFromBoxedFunction<forwardKernel>());
  m.impl("_fused_attention_backward", c10::kCPU, Kernel::makeFromBoxedFunction<backwardKernel>());
  m.impl("_attention_dropout_state", c10::kCPU, drawFromCpuEngine);
  for (const char* name :
       {"_fused_attention", "_fused_attention_backward", "_attention_dropout_state"}) {
    m.impl(name, c10::kMeta, Kernel::makeFromBoxedFunction<metaKernel>());
  }
}

void attend(const Problem& problem, const Outputs& outputs) {
  static const auto op = findOperator("openreg::_fused_attention");
  callWith(op, forwardArguments(problem, outputs));
}

void differentiate(
    const Problem& problem,
    const Outputs& outputs,
    const Tensor& gradOutput,
    const Tensor& gradLogSumExp,
    const Gradients& gradients) {
  static const auto op = findOperator("openreg::_fused_attention_backward");
  callWith(op, backwardArguments(problem, outputs, gradOutput, gradLogSumExp, gradients));
}

void drawDropoutState(const Problem& problem, int64_t words) {
  static const auto op = findOperator("openreg::_attention_dropout_state");
  callWith(op, std::tuple(problem.seed, problem.offset, words, c10::IValue()));
}

Tensor swapHeadsAndTokens(const Tensor& tensor) {
  c10::DimVector sizes(tensor.sizes());
  c10::DimVector strides(tensor.strides());
  std::swap(sizes[1], sizes[2]);
  std::swap(strides[1], strides[2]);
  Tensor view = at::detail::make_tensor<c10::TensorImpl>(
      c10::TensorImpl::VIEW, c10::Storage(tensor.storage()), tensor.key_set(), tensor.dtype());
  view.unsafeGetTensorImpl()->set_sizes_and_strides(sizes, strides, tensor.storage_offset());
  return view;
}

double scaleFor(const Tensor& query, std::optional<double> scale) {
  if (scale) {
    return *scale;
  }
  return 1 / std::sqrt(static_cast<double>(query.sym_size(-1).guard_int(__FILE__, __LINE__)));
}

void checkOperands(const Problem& problem) {
  const auto& [query, key, value] = std::tie(problem.query, problem.key, problem.value);
  const int64_t queryRank = problem.queryStarts.defined() ? 3 : 4;
  const int64_t keyRank = problem.blockTable.defined() ? 4 : queryRank;
  TORCH_CHECK(
      query.dim() == queryRank && key.dim() == keyRank && value.dim() == keyRank,
      "Expected a query of ", queryRank, " dimensions, and a key and a value of ", keyRank,
      ", but got shapes ", query.sizes(), ", ", key.sizes(), " and ", value.sizes());
  TORCH_CHECK(key.dtype() == query.dtype(), "query and key must have the same dtype");
  TORCH_CHECK(value.dtype() == query.dtype(), "query and value must have the same dtype");
  for (const Tensor* tensor : {&query, &key, &value}) {
    TORCH_CHECK(
        tensor->stride(-1) == 1 || tensor->size(-1) == 1,
        "Input tensor must have contiguous last dimension");
    TORCH_CHECK(
        tensor->size(-2) > 0 && query.size(-2) % tensor->size(-2) == 0,
        "Number of heads in key/value must divide number of heads in query");
  }
  const bool sharesBatch = keyRank == 3 || problem.blockTable.defined() ||
      problem.cacheRows.defined() || key.size(0) == query.size(0);
  TORCH_CHECK(
      sharesBatch && key.size(-1) == query.size(-1) &&
          key.sizes().slice(0, keyRank - 2) == value.sizes().slice(0, keyRank - 2),
      "The shapes of the query, key and value do not match: ", query.sizes(), ", ", key.sizes(),
      " and ", value.sizes());
  for (const Tensor* lengths :
       {&problem.queryStarts, &problem.keyStarts, &problem.keyLengths, &problem.keyPaddings,
        &problem.cacheRows, &problem.blockTable}) {
    TORCH_CHECK(
        !lengths->defined() || lengths->scalar_type() == at::kInt,
        "cu_seqlens_q, cu_seqlens_k, seqused_k and the indices of a cache must have dtype int32");
  }
  TORCH_CHECK(
      problem.dropout >= 0 && problem.dropout <= 1,
      "dropout probability has to be between 0 and 1, but got ", problem.dropout);
}

} // namespace openreg::attention
