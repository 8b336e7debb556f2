// What `openreg/_integrations/distributed/` needs from C++.
#include <pybind11/chrono.h>

#include "integrations/distributed/ProcessGroupOCCL.h"
#include "python/Bindings.h"

namespace openreg {
namespace {

void bindDistributed(py::module_& m) {
  def(m, "make_backend", distributed::makeBackend);
  def(m, "finish_groups", distributed::finishGroups);
}

const bool distributedIsBound = addSubmodule("distributed", bindDistributed);

} // namespace
} // namespace openreg
