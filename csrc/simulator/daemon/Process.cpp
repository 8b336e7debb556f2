#include "simulator/daemon/Process.h"

#include <c10/util/ScopeExit.h>
#include <c10/util/error.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdlib>

#include "runtime/Device.h"
#include "simulator/daemon/Channel.h"
#include "simulator/daemon/Frontend.h"
#include "simulator/daemon/Outcome.h"
#include "simulator/window/Mapping.h"

namespace openreg::daemon {
namespace {

/// The daemon uses no device itself, so none of openreg's settings apply to it.
std::vector<char*> daemonEnvironment() {
  std::vector<char*> kept;
  for (char* const* entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    if (!text.starts_with("OPENREG_") && !text.starts_with("_OPENREG_")) {
      kept.push_back(*entry);
    }
  }
  kept.push_back(nullptr);
  return kept;
}

pid_t spawn(int socket) {
  std::vector<std::string> words = frontend.command;
  for (const int number : {socket, window.file, getpid()}) {
    words.push_back(std::to_string(number));
  }
  std::vector<char*> arguments(words.size() + 1);
  std::ranges::transform(words, arguments.begin(), [](std::string& word) { return word.data(); });

  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  for (const int file : {socket, window.file}) {
    posix_spawn_file_actions_adddup2(&files, file, file); // Has it inherited.
  }
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID); // Ctrl-C is for the host alone.
  pid_t id = 0;
  const int error = posix_spawn(
      &id, arguments[0], &files, &attributes, arguments.data(), daemonEnvironment().data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&files);
  TORCH_CHECK(error == 0, "Cannot start openreg's device process: ", c10::utils::str_error(error));
  return id;
}

} // namespace

Process::Process() : host_(getpid()) {
  std::array<int, 2> ends{};
  TORCH_CHECK(
      socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) == 0,
      "Cannot make a channel to openreg's device process: ", c10::utils::str_error(errno));
  const auto closeTheirs = c10::make_scope_exit([&] { close(ends[1]); });
  auto closeOurs = c10::make_scope_exit([&] { close(ends[0]); });
  id_ = spawn(ends[1]);
  socket_ = ends[0];
  closeOurs.release();
}

Process& Process::get() {
  lazyInit(); // Refuses a forked child, whose requests would mix with its parent's.
  static Process& process = []() -> Process& {
    auto* started = new Process();
    static_cast<void>(std::atexit([] { process.stop(); }));
    return *started;
  }();
  return process;
}

Reader Process::request(const Writer& commands) {
  std::unique_lock lock(channelMutex_);
  const auto alive = [this] { return isAlive(); };
  std::optional<std::string> message;
  if (sendMessage(socket_, commands.bytes(), alive)) {
    message = receiveMessage(socket_, alive);
  }
  if (!message) {
    stop();
    checkAlive();
  }
  lock.unlock();
  Reader reply(std::move(message).value_or(""));
  replayOutcome(reply);
  return reply;
}

void Process::checkAlive() {
  TORCH_CHECK(
      isAlive(), "openreg: device lost. Its process (", id_, ") ", fate_,
      ", and this program cannot use the device again.");
}

bool Process::isAlive() {
  const std::scoped_lock lock(fateMutex_);
  if (fate_.empty()) {
    int status = 0;
    if (const pid_t found = waitpid(id_, &status, WNOHANG); found < 0) {
      fate_ = "has ended"; // The program has collected the status itself.
    } else if (found > 0) {
      fate_ = WIFSIGNALED(status) ? c10::str("was killed by signal ", WTERMSIG(status))
                                  : c10::str("exited with status ", WEXITSTATUS(status));
    }
  }
  return fate_.empty();
}

/// Returns once the daemon is dead. One that is dying already keeps its own status.
void Process::stop() {
  if (getpid() == host_ && isAlive()) {
    kill(id_, SIGKILL);
    siginfo_t ignored{};
    while (waitid(P_PID, id_, &ignored, WEXITED | WNOWAIT) < 0 && errno == EINTR) {
    }
    isAlive();
  }
}

} // namespace openreg::daemon
