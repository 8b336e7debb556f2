#include "simulator/daemon/Channel.h"

#include <poll.h>
#include <sys/socket.h>

#include <cerrno>

namespace openreg::daemon {
namespace {

/// Calls `step(done)`, a `send` or `recv` that does not block, until it has moved `size` bytes.
template <typename Step>
bool moveAll(int socket, size_t size, short event, PeerIsAlive isAlive, Step step) {
  constexpr int kPatienceMs = 250;
  for (size_t done = 0; done < size;) {
    const ssize_t moved = step(done);
    if (moved > 0) {
      done += moved;
      continue;
    }
    const bool isClosed = moved == 0 || (errno != EAGAIN && errno != EINTR);
    pollfd wait{socket, event, 0};
    if (isClosed || (poll(&wait, 1, kPatienceMs) <= 0 && !isAlive())) {
      return false;
    }
  }
  return true;
}

bool sendAll(int socket, const void* data, size_t size, PeerIsAlive isAlive) {
  return moveAll(socket, size, POLLOUT, isAlive, [&](size_t done) {
    return send(
        socket, static_cast<const char*>(data) + done, size - done, MSG_DONTWAIT | MSG_NOSIGNAL);
  });
}

bool receiveAll(int socket, void* data, size_t size, PeerIsAlive isAlive) {
  return moveAll(socket, size, POLLIN, isAlive, [&](size_t done) {
    return recv(socket, static_cast<char*>(data) + done, size - done, MSG_DONTWAIT);
  });
}

} // namespace

bool sendMessage(int socket, std::string_view message, PeerIsAlive isAlive) {
  const size_t size = message.size();
  return sendAll(socket, &size, sizeof(size), isAlive) &&
      sendAll(socket, message.data(), size, isAlive);
}

std::optional<std::string> receiveMessage(int socket, PeerIsAlive isAlive) {
  size_t size = 0;
  if (!receiveAll(socket, &size, sizeof(size), isAlive)) {
    return std::nullopt;
  }
  std::string message(size, '\0');
  if (!receiveAll(socket, message.data(), size, isAlive)) {
    return std::nullopt;
  }
  return message;
}

} // namespace openreg::daemon
