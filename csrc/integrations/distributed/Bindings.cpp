// What `openreg/_integrations/distributed/` needs from C++.
#include <pybind11/chrono.h>
#include <pybind11/stl.h>

#include "integrations/distributed/ProcessGroupOCCL.h"
#include "python/Bindings.h"

namespace openreg {
namespace {

c10::intrusive_ptr<c10d::Backend> connectInPython(
    const c10::intrusive_ptr<c10d::Store>& store,
    int64_t rank,
    const std::vector<uint64_t>& members,
    std::chrono::milliseconds timeout) {
  const py::gil_scoped_acquire locked;
  const py::object connect =
      py::module_::import("openreg._integrations.distributed").attr("connect");
  return connect(store, rank, members, timeout).cast<c10::intrusive_ptr<c10d::Backend>>();
}

void bindDistributed(py::module_& m) {
  def(m, "make_backend",
      [](c10::intrusive_ptr<c10d::Backend> gloo, std::string name, std::vector<uint64_t> members,
         std::chrono::milliseconds timeout) {
        return distributed::makeBackend(
            std::move(gloo), std::move(name), std::move(members), timeout, connectInPython);
      });
  def(m, "finish_groups", distributed::finishGroups);
}

const bool distributedIsBound = addSubmodule("distributed", bindDistributed);

} // namespace
} // namespace openreg
