// Events made with `external=True`, which a graph records or awaits at each replay.
#include <torch/csrc/Event.h>

#include "python/Bindings.h"
#include "runtime/Launch.h"
#include "runtime/handlers/CaptureHandler.h"

namespace openreg::graph {
namespace {

/// Adds a node to the capture of `stream`. The caller keeps `event` alive for as long as the graph.
void captureEvent(const py::handle& event, c10::Stream stream, bool records) {
  TORCH_CHECK_TYPE(THPEvent_Check(event.ptr()), "Expected an event");
  c10::Event* const inner = &reinterpret_cast<THPEvent*>(event.ptr())->event;
  const py::gil_scoped_release release;
  auto kernel = makeKernel([inner, records] {
    const Stream replaying = currentStream();
    if (records) {
      inner->record(replaying);
    } else {
      inner->block(replaying);
    }
    replaying.synchronize(); // The nodes that follow run on this thread.
  });
  submit(
      {.what = {records ? "record_event" : "wait_event", {}, {}},
       .stream = Stream(stream),
       .kernel = std::move(kernel),
       .onHost = true});
}

void bindGraph(py::module_& m) {
  m.def("capture_event", torch::wrap_pybind_function(captureEvent));
  def(m, "capture_id", [](c10::Stream stream) { return captureIdOf(Stream(stream)); });
}

const bool graphIsBound = addSubmodule("graph", bindGraph);

} // namespace
} // namespace openreg::graph
