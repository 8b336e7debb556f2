// What a group that was asked for as "nccl" refuses, and one asked for as "gloo" does not. Both are
// occl's. Every collective passes one of c10d's operators, whether Python or C++ calls it.
#include <pybind11/stl.h>

#include <map>
#include <mutex>
#include <torch/csrc/distributed/c10d/ProcessGroup.hpp>

#include "aten/rules/Rules.h"
#include "python/Bindings.h"
#include "runtime/Error.h"

namespace openreg::cuda_mode {
namespace {

struct NcclGroup {
  c10::DeviceIndex device;
  std::string clash; ///< Not empty if two ranks share a device.
  bool isNccl2; ///< torch's newer backend, which is stricter.
};

struct NcclGroups {
  std::optional<NcclGroup> find(const std::string& name) {
    const std::scoped_lock lock(mutex);
    return byName.contains(name) ? byName[name] : std::nullopt;
  }

  std::mutex mutex;
  std::map<std::string, std::optional<NcclGroup>> byName;
  Registrations checks;
};

NcclGroups& ncclGroups() {
  static auto& groups = *new NcclGroups();
  return groups;
}

void checkForNccl2(const std::string& op, const NcclGroup& group, const at::Tensor& tensor) {
  TORCH_CHECK(
      tensor.get_device() == group.device, op, " got a tensor on ", nameOf(tensor.device()),
      ", but an NCCL group uses one device, and this one's is cuda:", +group.device,
      ". It comes from device_id, or else from LOCAL_RANK or the rank.");
  TORCH_CHECK_TYPE(
      tensor.scalar_type() != at::kUInt32 && tensor.scalar_type() != at::kUInt64,
      "Input tensor data type is not supported for NCCL process group: ", tensor.scalar_type());
  TORCH_CHECK_VALUE(
      tensor.layout() != at::kStrided || tensor.is_contiguous(tensor.suggest_memory_format()),
      "Tensors must be contiguous for NCCL, but ", op, " got strides ", tensor.strides());
}

void checkCollective(const std::string& op, size_t position, std::span<c10::IValue> arguments) {
  const auto group =
      ncclGroups().find(arguments[position].toCustomClass<c10d::ProcessGroup>()->getGroupName());
  if (!group) {
    return;
  }
  TORCH_CHECK_WITH(DistBackendError, group->clash.empty(), group->clash);
  if (!group->isNccl2 || op == "c10d::barrier") {
    return;
  }
  for (const c10::IValue& value : arguments.first(position)) {
    c10::IValue::HashAliasedIValues nested; // Some take lists of lists.
    value.getSubValues(nested);
    for (const c10::IValue& each : nested) {
      if (each.isTensor() && each.toTensor().is_privateuseone()) {
        checkForNccl2(op, *group, each.toTensor());
      }
    }
  }
}

void checkCollectives() {
  constexpr auto kKey = c10::DispatchKey::PrivateUse1;
  auto& dispatcher = c10::Dispatcher::singleton();
  for (const c10::OperatorName& name : dispatcher.getAllOpNames()) {
    const auto op = name.name.starts_with("c10d::") ? dispatcher.findSchema(name) : std::nullopt;
    const auto position = op ? op->schema().argumentIndexWithName("process_group") : std::nullopt;
    if (position && op->hasKernelForDispatchKey(kKey)) {
      ncclGroups().checks.push_back(addPrologue(
          *op, kKey, std::bind_front(checkCollective, name.name, *position),
          op->getComputedKernelForDispatchKey(kKey)));
    }
  }
}

void bindNccl(py::module_& m) {
  m.def("check_collectives", checkCollectives);
  m.def("stop_checking", [] { ncclGroups().checks.clear(); });
  m.def(
      "add_group",
      [](const std::string& name, c10::DeviceIndex device, std::string clash, bool isNccl2) {
        const std::scoped_lock lock(ncclGroups().mutex);
        ncclGroups().byName[name] = {device, std::move(clash), isNccl2};
      });
  m.def("forget_group", [](const std::string& name) {
    const std::scoped_lock lock(ncclGroups().mutex);
    ncclGroups().byName.erase(name);
  });
}

const bool ncclIsBound = addSubmodule("nccl", bindNccl);

} // namespace
} // namespace openreg::cuda_mode
