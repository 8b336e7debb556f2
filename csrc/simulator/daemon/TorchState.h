#pragma once

#include <ATen/Context.h>

#include <array>
#include <optional>

namespace openreg::daemon {

/// The settings of torch that CPU kernels read. Each call takes the host's along.
struct TorchState {
  static TorchState current();
  void apply() const;

  bool operator==(const TorchState&) const = default;

  int threads;
  c10::ScalarType defaultDtype;
  at::QEngine quantizedEngine;
  std::array<at::Float32Precision, 3> mkldnnPrecisions;
  std::optional<bool> checksSparseInvariants;
  bool gradEnabled;
  bool warnsAlways;
  bool deterministic;
  bool deterministicOnlyWarns;
  bool fillsUninitialized;
  bool usesMkldnn;
  bool deterministicMkldnn;
  bool usesNnpack;
  bool flushesDenormals;
};

} // namespace openreg::daemon
