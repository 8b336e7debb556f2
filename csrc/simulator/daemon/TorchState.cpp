#include "simulator/daemon/TorchState.h"

#include <ATen/Parallel.h>
#include <c10/core/DefaultDtype.h>
#include <c10/core/GradMode.h>

#include <limits>

namespace openreg::daemon {
namespace {

constexpr std::array kPrecisionOps{at::Float32Op::MATMUL, at::Float32Op::CONV, at::Float32Op::RNN};

/// torch can set this mode of the calling thread, but not read it.
bool processorFlushesDenormals() {
  const volatile float smallest = std::numeric_limits<float>::min();
  return smallest / 2 == 0;
}

} // namespace

TorchState TorchState::current() {
  const at::Context& context = at::globalContext();
  TorchState state{
      .threads = at::get_num_threads(),
      .defaultDtype = c10::get_default_dtype_as_scalartype(),
      .quantizedEngine = context.qEngine(),
      .checksSparseInvariants = context.checkSparseTensorInvariants(),
      .gradEnabled = c10::GradMode::is_enabled(),
      .warnsAlways = c10::WarningUtils::get_warnAlways(),
      .deterministic = context.deterministicAlgorithms(),
      .deterministicOnlyWarns = context.deterministicAlgorithmsWarnOnly(),
      .fillsUninitialized = context.deterministicFillUninitializedMemory(),
      .usesMkldnn = context.userEnabledMkldnn(),
      .deterministicMkldnn = context.deterministicMkldnn(),
      .usesNnpack = context.userEnabledNNPACK(),
      .flushesDenormals = processorFlushesDenormals()};
  for (size_t i = 0; i < kPrecisionOps.size(); ++i) {
    state.mkldnnPrecisions[i] =
        context.float32Precision(at::Float32Backend::MKLDNN, kPrecisionOps[i]);
  }
  return state;
}

void TorchState::apply() const {
  const TorchState before = current();
  if (before == *this) {
    return;
  }
  at::Context& context = at::globalContext();
  if (threads != before.threads) {
    at::set_num_threads(threads);
  }
  if (quantizedEngine != before.quantizedEngine) {
    context.setQEngine(quantizedEngine);
  }
  c10::set_default_dtype(c10::scalarTypeToTypeMeta(defaultDtype));
  c10::GradMode::set_enabled(gradEnabled);
  c10::WarningUtils::set_warnAlways(warnsAlways);
  context.setCheckSparseTensorInvariants(checksSparseInvariants);
  context.setDeterministicAlgorithms(deterministic, deterministicOnlyWarns);
  context.setDeterministicFillUninitializedMemory(fillsUninitialized);
  context.setUserEnabledMkldnn(usesMkldnn);
  context.setDeterministicMkldnn(deterministicMkldnn);
  context.setUserEnabledNNPACK(usesNnpack);
  at::Context::setFlushDenormal(flushesDenormals);
  for (size_t i = 0; i < kPrecisionOps.size(); ++i) {
    context.setFloat32Precision(at::Float32Backend::MKLDNN, kPrecisionOps[i], mkldnnPrecisions[i]);
  }
}

} // namespace openreg::daemon
