// What `openreg/_testing.py` needs from C++.
#include <pybind11/native_enum.h>

#include "integrations/testing/Gate.h"
#include "integrations/testing/LaunchLog.h"
#include "python/Bindings.h"

namespace openreg {
namespace {

void bindTesting(py::module_& m) {
  using testing::Gate;
  py::class_<Gate>(m, "Gate").def("open", &Gate::open);
  def(m, "launch_gate", [](c10::Stream stream) { return std::make_unique<Gate>(Stream(stream)); });

  py::native_enum<LaunchKind>(m, "LaunchKind", "enum.Enum")
      .value("kernel", LaunchKind::Kernel)
      .value("copy", LaunchKind::Copy)
      .value("fallback", LaunchKind::Fallback)
      .value("collective", LaunchKind::Collective)
      .finalize();
  def(m, "start_launch_log", testing::startLaunchLog);
  def(m, "stop_launch_log", testing::stopLaunchLog);
}

const bool testingIsBound = addSubmodule("testing", bindTesting);

} // namespace
} // namespace openreg
