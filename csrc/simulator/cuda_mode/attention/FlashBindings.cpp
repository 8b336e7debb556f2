// Flash attention for `flash_attn_2_cuda`, whose options are more than torch's operators have.
#include <pybind11/stl.h>
#include <torch/csrc/utils/pybind.h>

#include "python/Bindings.h"
#include "simulator/cuda_mode/attention/Flash.h"

namespace openreg::attention {
namespace {

using MaybeTensor = std::optional<Tensor>;

/// `options` is a `Call` of `openreg/_simulator/cuda_mode/flash_attn/calls.py`.
FlashCall readFlashOptions(const py::handle& options) {
  const auto tensor = [&](const char* name) {
    return options.attr(name).cast<MaybeTensor>().value_or(Tensor());
  };
  const auto integer = [&](const char* name) { return options.attr(name).cast<int64_t>(); };
  const auto real = [&](const char* name) { return options.attr(name).cast<double>(); };
  FlashCall call;
  Problem& problem = call.problem;
  problem.query = tensor("q");
  problem.key = tensor("k");
  problem.value = tensor("v");
  problem.alibiSlopes = tensor("alibi_slopes");
  problem.queryStarts = tensor("cu_seqlens_q");
  problem.keyStarts = tensor("cu_seqlens_k");
  problem.keyLengths = tensor("seqused_k");
  problem.keyPaddings = tensor("leftpad_k");
  problem.cacheRows = tensor("cache_batch_idx");
  problem.blockTable = tensor("block_table");
  problem.scale = real("scale");
  problem.softCap = real("softcap");
  problem.dropout = real("dropout");
  setFlashWindow(problem, /*isCausal=*/false, integer("keys_before"), integer("keys_after"));
  call.mostQueries = integer("most_queries");
  call.mostKeys = integer("most_keys");
  return call;
}

void bindFlashAttention(py::module_& m) {
  m.def(
      "forward",
      torch::wrap_pybind_function([](const py::handle& options, const MaybeTensor& output,
                                     bool recordsWeights, int64_t splits) {
        const FlashCall call = readFlashOptions(options);
        const py::gil_scoped_release release;
        const auto [outputs, state] =
            flashForward(call, output.value_or(Tensor()), recordsWeights, splits);
        const MaybeTensor weights = recordsWeights ? MaybeTensor(outputs.weights) : std::nullopt;
        return std::tuple(outputs.output, outputs.logSumExp, weights, state);
      }));
  m.def(
      "backward",
      torch::wrap_pybind_function([](const py::handle& options, const Tensor& output,
                                     const Tensor& logSumExp, const MaybeTensor& state,
                                     const Tensor& gradOutput, bool isDeterministic,
                                     const std::array<Tensor, 3>& targets) {
        const FlashCall call = readFlashOptions(options);
        const py::gil_scoped_release release;
        const FlashResults forward{
            .outputs = {.output = output, .logSumExp = logSumExp},
            .dropoutState = state.value_or(Tensor())};
        Gradients gradients{.query = targets[0], .key = targets[1], .value = targets[2]};
        flashBackward(call, forward, gradOutput, Tensor(), isDeterministic, gradients);
      }));
}

const bool flashAttentionIsBound = addSubmodule("flash_attention", bindFlashAttention);

} // namespace
} // namespace openreg::attention
