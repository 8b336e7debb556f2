/// Note [Stream pools]
///
/// `c10::Stream` is a plain value that nothing owns, so streams are never destroyed. As in CUDA,
/// each device has a default stream and, for each priority, a pool that is handed out in turn:
/// the 33rd stream requested is the first again.
#pragma once

#include <c10/core/Stream.h>
#include <openreg.h>

#include <utility>

namespace openreg {

/// A `c10::Stream` known to be one of ours, with its driver handle.
class Stream {
 public:
  /// Throws unless `stream` names an openreg stream.
  explicit Stream(c10::Stream stream);

  // NOLINTNEXTLINE(google-explicit-constructor): torch's host allocator converts implicitly.
  operator c10::Stream() const {
    return stream_;
  }
  c10::Stream unwrap() const {
    return stream_;
  }
  orStream_t handle() const {
    return handle_;
  }
  c10::Device device() const {
    return stream_.device();
  }
  c10::DeviceIndex deviceIndex() const {
    return stream_.device_index();
  }
  bool operator==(const Stream& other) const {
    return handle_ == other.handle_;
  }

  int priority() const;

  /// Both throw a kernel's failure, once. They are for the runtime's own needs: a program's waits
  /// go through HostSync.h.
  bool query() const;
  void synchronize() const;

  /// Makes later work on this stream wait for the work now in `other`. Never blocks the host.
  void wait(const Stream& other) const;

 private:
  c10::Stream stream_;
  orStream_t handle_;
};

// A device of -1 means the current one.

Stream defaultStream(c10::DeviceIndex device = -1);
Stream currentStream(c10::DeviceIndex device = -1);

/// `currentStream` without initializing: every optimizer step asks for it, even on the CPU.
c10::Stream nameCurrentStream(c10::DeviceIndex device);

/// Lower priorities are more urgent. One outside `priorityRange()` is clamped.
Stream poolStream(int priority, c10::DeviceIndex device = -1);

/// The least and the most urgent priority.
std::pair<int, int> priorityRange();

/// For this thread and the stream's device. Leaves the current device alone.
void setCurrentStream(const Stream& stream);

} // namespace openreg

template <>
struct std::hash<openreg::Stream> {
  size_t operator()(const openreg::Stream& stream) const noexcept {
    return std::hash<orStream_t>{}(stream.handle());
  }
};
