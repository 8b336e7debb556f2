// The device process: its entry point, and the host's view of Python.
#include "simulator/daemon/Daemon.h"

#include <pybind11/stl.h>

#include "python/Bindings.h"
#include "simulator/daemon/Frontend.h"
#include "simulator/daemon/Process.h"
#include "simulator/daemon/Server.h"

namespace openreg {
namespace {

py::object torchOps() {
  return py::module_::import("torch").attr("ops");
}

std::vector<std::string> loadedLibraries() {
  const py::gil_scoped_acquire gil;
  return py::list(torchOps().attr("loaded_libraries")).cast<std::vector<std::string>>();
}

void serveHost(int socket, int memoryFile, int host) {
  daemon::serve({socket, memoryFile, host}, [](const std::string& path) {
    const py::gil_scoped_acquire gil;
    try {
      torchOps().attr("load_library")(path);
    } catch (const py::error_already_set&) { // NOLINT(bugprone-empty-catch)
      // A library that does not load here leaves its operators to the host.
    }
  });
}

void bindDaemon(py::module_& m) {
  m.def("configure", [](std::vector<std::string> command) {
    daemon::frontend = {std::move(command), loadedLibraries};
  });
  def(m, "serve", serveHost);
  def(m, "exchange_enabled", daemon::exchangeEnabled);
  def(m, "process_id", [] { return daemon::Process::get().id(); });
}

const bool daemonIsBound = addSubmodule("daemon", bindDaemon);

} // namespace
} // namespace openreg
