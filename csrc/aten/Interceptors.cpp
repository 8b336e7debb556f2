#include "aten/Interceptors.h"

#include <algorithm>
#include <mutex>

namespace openreg {
namespace {

std::mutex interceptorsMutex;
std::vector<Interceptor> interceptors; ///< In the order in which they are asked.
std::atomic<bool> hasInterceptors{false};

} // namespace

void addInterceptor(Interceptor interceptor) {
  const std::scoped_lock lock(interceptorsMutex);
  if (std::ranges::count(interceptors, interceptor) == 0) {
    interceptors.insert(interceptors.begin(), interceptor);
  }
  hasInterceptors = true;
}

void removeInterceptor(Interceptor interceptor) {
  const std::scoped_lock lock(interceptorsMutex);
  std::erase(interceptors, interceptor);
  hasInterceptors = !interceptors.empty();
}

bool intercept(const FallbackPlan& plan, const c10::OperatorHandle& op, c10::Stack& stack) {
  if (!hasInterceptors.load(std::memory_order_relaxed)) {
    return false;
  }
  std::unique_lock lock(interceptorsMutex);
  const c10::SmallVector<Interceptor, 4> now(interceptors.begin(), interceptors.end());
  lock.unlock();
  return std::ranges::any_of(now, [&](Interceptor each) { return each(plan, op, stack); });
}

} // namespace openreg
