/// Note [Graphs]
///
/// While a stream captures, its launches are kept as nodes instead of run. Another stream joins the
/// capture by waiting for it, and has to be waited for in turn before the end. The order in which
/// nodes arrive respects every such wait, so a replay simply runs them in that order on one stream.
///
/// What CUDA forbids during a capture throws here, and spoils the capture as it does there.
#pragma once

#include <ATen/core/GraphImplInterface.h>

#include <cstdint>
#include <vector>

#include "simulator/graph/Node.h"

namespace openreg::graph {

/// Returns the capture's id. `pool` must stay retained until the capture ends.
uint64_t beginCapture(const Stream& stream, c10::MempoolId_t pool, at::GraphCaptureMode mode);

bool isCapturing(const Stream& stream);

/// If `stream` is capturing, throws and spoils the capture. For `op`, which no graph can repeat.
void refuseCapture(std::string_view op, const Stream& stream);

struct Captured {
  std::vector<Node> nodes;
  std::string failure; ///< Why the nodes cannot be used. Empty if they can.
};

/// Always succeeds in returning the streams to normal.
Captured endCapture(uint64_t id);

} // namespace openreg::graph
