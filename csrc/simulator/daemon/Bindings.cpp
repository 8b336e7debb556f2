// The device process: its entry point, the host's view of Python, and its commands for tests.
#include "simulator/daemon/Daemon.h"

#include <pybind11/stl.h>

#include "simulator/daemon/Frontend.h"
#include "simulator/daemon/Process.h"
#include "simulator/daemon/Protocol.h"
#include "simulator/daemon/Server.h"
#include "python/Bindings.h"

namespace openreg {
namespace {

py::object torchOps() {
  return py::module_::import("torch").attr("ops");
}

std::vector<std::string> loadedLibraries() {
  const py::gil_scoped_acquire gil;
  return py::list(torchOps().attr("loaded_libraries")).cast<std::vector<std::string>>();
}

bool attemptInPython(c10::function_ref<void()> work) {
  const py::gil_scoped_acquire gil;
  try {
    work();
    return true;
  } catch (py::error_already_set& error) {
    error.restore();
  } catch (python_error& error) {
    error.restore();
  } catch (const std::exception&) {
    return false;
  }
  if (PyErr_ExceptionMatches(PyExc_Exception) == 0) {
    throw py::error_already_set();
  }
  PyErr_Clear();
  return false;
}

void serveHost(int socket, int memoryFile, int deviceCount, int host) {
  daemon::serve({socket, memoryFile, deviceCount, host}, [](const std::string& path) {
    // A library that does not load here leaves its operators to the host.
    attemptInPython([&] { torchOps().attr("load_library")(path); });
  });
}

template <daemon::Command command, typename Answer, typename... Arguments>
Answer askDaemon(Arguments... arguments) {
  daemon::Writer request;
  request.put(command, arguments...);
  daemon::Reader reply = daemon::Process::get().request(request);
  if constexpr (std::is_same_v<Answer, std::string>) {
    return std::string(reply.getText());
  } else if constexpr (!std::is_void_v<Answer>) {
    return reply.get<Answer>();
  }
}

void bindDaemon(py::module_& m) {
  using daemon::BufferId;
  using daemon::Command;
  m.def("configure", [](std::vector<std::string> command) {
    daemon::frontend = {std::move(command), loadedLibraries, attemptInPython};
  });
  def(m, "serve", serveHost);
  def(m, "exchange_enabled", daemon::exchangeEnabled);
  def(m, "process_id", [] { return daemon::Process::get().id(); });

  def(m, "device_count", askDaemon<Command::DeviceCount, int>);
  def(m, "get_device", askDaemon<Command::GetDevice, int>);
  def(m, "set_device", askDaemon<Command::SetDevice, void, int>);
  def(m, "exchange_device", askDaemon<Command::ExchangeDevice, int, int>);
  def(m, "allocate", askDaemon<Command::Allocate, void, BufferId, int64_t>);
  def(m, "free", askDaemon<Command::Free, void, BufferId, size_t>);
  def(m, "receive", askDaemon<Command::Receive, std::string, BufferId>);
  def(m, "send", [](BufferId buffer, const std::string& text) {
    daemon::Writer request;
    request.put(Command::Send, buffer);
    request.putText(text);
    daemon::Process::get().request(request);
  });
}

const bool daemonIsBound = addSubmodule("daemon", bindDaemon);

} // namespace
} // namespace openreg
