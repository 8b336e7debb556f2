#include "aten/rules/DeviceCheck.h"

#include "runtime/Error.h"

#include <utility>

namespace openreg {

bool DeviceCheck::isExempt(const at::Tensor& tensor, DeviceRule rule) {
  switch (rule) {
    case DeviceRule::Same:
      return tensor.unsafeGetTensorImpl()->is_wrapped_number() && tensor.is_cpu();
    case DeviceRule::CpuScalar:
      return tensor.is_cpu() && tensor.dim() == 0 && !std::exchange(hasCpuScalar_, true);
    case DeviceRule::MovedScalar:
      return tensor.dim() == 0 && (tensor.is_cpu() || (device_ && device_->is_privateuseone()));
    case DeviceRule::AnyScalar:
      return tensor.dim() == 0;
    case DeviceRule::Cpu:
      return tensor.is_cpu();
    case DeviceRule::Anywhere:
      return true;
  }
  return false;
}

void DeviceCheck::addOther(const at::Tensor& tensor, std::string_view argument, DeviceRule rule) {
  if (isExempt(tensor, rule)) {
    if (!exempt_ && tensor.is_privateuseone()) {
      exempt_ = tensor.device();
    }
  } else if (device_) {
    throwMismatch(argument, tensor.device());
  } else {
    device_ = tensor.device();
    first_ = argument;
  }
}

c10::DeviceIndex DeviceCheck::deviceOfExempt() const {
  return exempt_ ? exempt_->index() : c10::DeviceIndex{-1};
}

void DeviceCheck::throwMismatch(std::string_view argument, c10::Device device) const {
  const std::string first = nameOf(device_.value_or(device));
  std::string message = c10::str(
      "Expected all tensors to be on the same device, but found at least two devices, ", first,
      " and ", nameOf(device), "! In ", op_, ", argument '", argument, "' is on ", nameOf(device),
      ", while '", first_, "' is on ", first, ".");
  if (argument == "indices" && op_.find("index") != std::string_view::npos) { // CUDA's words there.
    message +=
        " The indices should be either on cpu or on the same device as the indexed tensor (" +
        first + ").";
  }
  C10_THROW_ERROR(Error, message);
}

} // namespace openreg
