#include "simulator/fit/Modules.h"

#include <ATen/SequenceNumber.h>
#include <ATen/record_function.h>
#include <torch/csrc/autograd/function.h>

#include <limits>
#include <map>
#include <mutex>

namespace openreg::fit {
namespace {

/// Far more than one graph has. The backward pass of an older node belongs to no module.
constexpr size_t kMostChanges = 200'000;

thread_local ModuleId runningModule = kNoModule;

/// Each thread numbers its autograd nodes in order, so a range of numbers belongs to one module.
struct NodeOwners {
  std::mutex mutex;
  std::map<uint64_t, std::map<uint64_t, ModuleId>> byThreadAndFirstNode;
};

NodeOwners& nodeOwners() {
  static auto& instance = *new NodeOwners();
  return instance;
}

} // namespace

void setModule(ModuleId module) {
  runningModule = module;
  const std::scoped_lock lock(nodeOwners().mutex);
  auto& owners = nodeOwners().byThreadAndFirstNode[at::RecordFunction::currentThreadId()];
  owners[at::sequence_number::peek()] = module;
  if (owners.size() > kMostChanges) {
    owners.erase(owners.begin());
  }
}

ModuleId currentModule() {
  if (runningModule != kNoModule) {
    return runningModule;
  }
  const auto node = torch::autograd::get_current_node();
  if (!node) {
    return kNoModule;
  }
  const std::scoped_lock lock(nodeOwners().mutex);
  const auto& owners = nodeOwners().byThreadAndFirstNode[node->thread_id()];
  const auto later = owners.upper_bound(node->sequence_nr());
  return later == owners.begin() ? kNoModule : std::prev(later)->second;
}

bool isAccumulatingGradient() {
  const auto node = torch::autograd::get_current_node();
  // Only `AccumulateGrad` has this number, which makes it run as early as it can.
  return node && node->sequence_nr() == std::numeric_limits<uint64_t>::max();
}

} // namespace openreg::fit
