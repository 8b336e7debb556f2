#include "aten/fallback/Chain.h"

#include <mutex>

#include "aten/fallback/FallbackPlan.h"

namespace openreg {

constinit HandlerList<FallbackHandler> fallbackHandlers;

namespace {

using Link = FallbackChain::Link;

const FallbackChain& findOrBuildChain(
    const HostCall& call, c10::ArrayRef<FallbackHandler*> handlers) {
  static std::mutex mutex;
  std::deque<FallbackChain>& known = call.plan.chains;
  std::unique_lock lock(mutex);
  const auto found = std::ranges::find(known, handlers.data(), &FallbackChain::handlers);
  if (found != known.end()) {
    return *found;
  }
  lock.unlock(); // A handler may call operators to decide.
  FallbackChain chain{handlers.data(), {}};
  for (FallbackHandler* handler : handlers) {
    if (FallbackStep step = handler->stepFor(call.op)) {
      chain.links.push_back({handler->tier, std::move(step)});
    }
  }
  lock.lock();
  return known.emplace_back(std::move(chain));
}

c10::ArrayRef<Link> linksFor(const HostCall& call) {
  const c10::ArrayRef<FallbackHandler*> handlers = fallbackHandlers.all();
  const FallbackChain* chain = call.plan.latestChain.load(std::memory_order_acquire);
  if (C10_UNLIKELY(chain == nullptr || chain->handlers != handlers.data())) {
    chain = &findOrBuildChain(call, handlers);
    call.plan.latestChain.store(chain, std::memory_order_release);
  }
  return chain->links;
}

void callCpuKernel(const HostCall& call) {
  using c10::DispatchKey;
  const bool isDense = call.keys.highestPriorityTypeId() == DispatchKey::CPU;
  // The dispatcher would report the operator as missing from the CPU, which nobody asked for.
  TORCH_CHECK_NOT_IMPLEMENTED(
      !isDense || call.op.hasComputedKernelForDispatchKey(DispatchKey::CPU),
      call.op.operator_name(),
      call.op.hasKernelForDispatchKey(DispatchKey::CUDA)
          ? " has only a CUDA kernel, which needs a real GPU. "
          : " has no openreg kernel. ",
      "openreg can run it once it has a kernel for the CPU.");
  call.op.redispatchBoxed(call.keys, &call.stack);
}

void runLinks(const HostCall& call, c10::ArrayRef<Link> links) {
  if (links.empty()) {
    callCpuKernel(call);
  } else {
    links.front().step(call, [&] { runLinks(call, links.slice(1)); });
  }
}

} // namespace

std::span<c10::IValue> HostCall::arguments() const {
  return std::span(stack).last(plan.argumentCount);
}

std::span<c10::IValue> HostCall::results() const {
  return std::span(stack).last(op.schema().returns().size());
}

bool isComputedElsewhere(const HostCall& call) {
  using enum FallbackHandler::Tier;
  return std::ranges::any_of(
      linksFor(call), [](const Link& link) { return link.tier == User || link.tier == Remote; });
}

void runChain(const HostCall& call) {
  runLinks(call, linksFor(call));
}

void runKernelSteps(const HostCall& call) {
  using enum FallbackHandler::Tier;
  std::vector<Link> needed;
  for (const Link& link : linksFor(call)) {
    if (link.tier == Dtypes || link.tier == Strides || link.tier == Kernel) {
      needed.push_back(link);
    }
  }
  runLinks(call, needed);
}

} // namespace openreg
