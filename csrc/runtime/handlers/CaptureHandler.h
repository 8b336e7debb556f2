/// The calls other than launches that mean something else, or are forbidden, while a stream's work
/// is being captured into a graph. Attached only during a capture. See Note [Handlers].
#pragma once

#include <ATen/core/Generator.h>

#include <string_view>
#include <variant>

#include "runtime/Stream.h"
#include "runtime/handlers/HandlerList.h"

namespace openreg {

/// Any call may throw, to refuse what a capture cannot hold.
class CaptureHandler {
 public:
  using Subject = std::variant<Stream, orEvent_t, c10::DeviceIndex>;

  virtual ~CaptureHandler() = default;

  /// Zero unless the stream is being captured.
  virtual uint64_t captureId(const Stream& stream) = 0;

  // Each returns true if the call has become part of a graph, and so must not be carried out now.

  virtual bool captureEventRecord(orEvent_t event, const Stream& stream) = 0;
  virtual bool captureEventWait(orEvent_t event, const Stream& waiter) = 0;
  virtual bool captureStreamWait(const Stream& source, const Stream& waiter) = 0;
  virtual bool captureSetState(
      const at::Generator& engine, const c10::TensorImpl& state, const Stream& stream) = 0;

  /// The program has read a generator's state.
  virtual void onGetState(
      const at::Generator& engine, c10::TensorImpl& state, const Stream& stream) = 0;

  /// Before `op`, which the host does at once, and which depends on how far `subject` has got.
  virtual void beforeHostCall(std::string_view op, const Subject& subject) = 0;

  /// Before a call that does not wait, but that CUDA's capture modes restrict as if it did.
  virtual void beforeUnsafeCall(std::string_view op) = 0;
};

extern constinit HandlerList<CaptureHandler> captureHandlers;

inline uint64_t captureIdOf(const Stream& stream) {
  return captureHandlers.ask(&CaptureHandler::captureId, stream);
}

} // namespace openreg
