/// Note [Device rules]
///
/// An operator's tensors must share one device. CUDA enforces that in three places: generated
/// code, TensorIterator, and single kernels. Under the fallback the last two see only CPU tensors
/// and cannot fire, so everything is checked here, and mixing is refused unless a rule allows it.
#pragma once

#include <ATen/core/IListRef.h>
#include <ATen/core/List.h>
#include <ATen/core/Tensor.h>

#include <cstdint>
#include <optional>
#include <string_view>

namespace openreg {

/// Where an argument may be, other than on the operator's device.
enum class DeviceRule : std::uint8_t {
  Same, ///< Nowhere.
  CpuScalar, ///< On the CPU, if it has no dimensions and is the call's only such argument.
  MovedScalar, ///< If it has no dimensions: on the CPU, or anywhere after a tensor on a device.
  AnyScalar, ///< On any device, if it has no dimensions.
  Cpu, ///< On the CPU.
  Anywhere,
};

/// Finds the device of one call from its arguments, and throws CUDA's mismatch error if they
/// disagree. Undefined tensors and Python numbers have no device.
class DeviceCheck {
 public:
  explicit DeviceCheck(std::string_view op) : op_(op) {}

  void add(const at::Tensor& tensor, std::string_view argument, DeviceRule rule) {
    if (!tensor.defined()) {
      return;
    }
    const c10::Device device = tensor.device();
    if (rule == DeviceRule::Same && device.is_privateuseone() && !device_) {
      device_ = device;
      first_ = argument;
    } else if (device != device_) {
      addOther(tensor, argument, rule);
    }
  }

  void add(const std::optional<at::Tensor>& tensor, std::string_view argument, DeviceRule rule) {
    if (tensor) {
      add(*tensor, argument, rule);
    }
  }

  /// For any list of tensors or of optional tensors.
  template <typename List>
  void addAll(const List& tensors, std::string_view argument, DeviceRule rule) {
    for (const auto& tensor : tensors) {
      add(static_cast<const typename List::value_type&>(tensor), argument, rule);
    }
  }

  /// The call's device, once every argument has been added; -1 if no tensor is on one.
  c10::DeviceIndex device() const {
    if (device_ && device_->is_privateuseone()) {
      return device_->index();
    }
    return deviceOfExempt();
  }

  /// Whether the tensors that decide the device are on the CPU, as in `cpu.copy_(device)`.
  bool decidedByHost() const {
    return device_ && !device_->is_privateuseone();
  }

 private:
  bool isExempt(const at::Tensor& tensor, DeviceRule rule);
  void addOther(const at::Tensor& tensor, std::string_view argument, DeviceRule rule);
  c10::DeviceIndex deviceOfExempt() const;
  [[noreturn]] void throwMismatch(std::string_view argument, c10::Device device) const;

  std::string_view op_;
  std::optional<c10::Device> device_;
  std::string_view first_; ///< The argument that decided `device_`.
  std::optional<c10::Device> exempt_; ///< Of the first device tensor that may be anywhere.
  bool hasCpuScalar_ = false;
};

} // namespace openreg
