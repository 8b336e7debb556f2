// The runtime's lists of handlers. See Note [Handlers].
#include <pthread.h>

#include "runtime/Device.h"
#include "runtime/handlers/CacheObserver.h"
#include "runtime/handlers/CaptureHandler.h"
#include "runtime/handlers/LaunchHandler.h"
#include "runtime/handlers/MemoryObserver.h"
#include "runtime/handlers/StartObserver.h"
#include "runtime/handlers/StreamObserver.h"

namespace openreg {

constinit HandlerList<CacheObserver> cacheObservers;
constinit HandlerList<CaptureHandler> captureHandlers;
constinit HandlerList<LaunchHandler> launchHandlers;
constinit HandlerList<MemoryObserver> memoryObservers;
constinit HandlerList<StartObserver> startObservers;
constinit HandlerList<StreamObserver> streamObservers;

namespace {

/// A forked child may have inherited a handler's lock held, and has no device to watch.
[[maybe_unused]] const int detachesInChild = pthread_atfork(nullptr, nullptr, [] {
  if (isInitialized() || inBadFork()) {
    cacheObservers.abandon();
    captureHandlers.abandon();
    launchHandlers.abandon();
    memoryObservers.abandon();
    streamObservers.abandon();
  }
});

} // namespace
} // namespace openreg
