/// Note [Compiled kernels]
///
/// Inductor writes C++ for the device as it would for the CPU. What makes the result a device
/// kernel is how it is started: through the launch point, in stream order, with the window's
/// addresses.
///
/// Inductor passes whole buffers, so a launch comes with a *footprint*: for each access in turn,
/// the position of the argument, 1 if it is written, and the rank of the grid that it walks. Then
/// follow the grid's offset from the first element, its sizes and its strides. The rank -1, with
/// nothing after it, means that only some unknown part matters.
///
/// PORT(inductor): If your compiler emits its own binaries, load and launch them here.
#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <string>
#include <variant>
#include <vector>

#include "integrations/inductor/openreg_inductor.h"

namespace openreg::inductor {

using Argument = std::variant<at::Tensor, int64_t, double>;

class CompiledKernel {
 public:
  using Entry = void (*)(const openregWord*);

  /// `written` has the positions of the arguments that it may write.
  CompiledKernel(const std::string& name, Entry entry, std::vector<size_t> written);

  /// The `openreg_entry` of a library that is loaded, and stays so.
  static Entry entryOf(const std::string& library);

  /// Queues the kernel on the current stream of its tensors' device. A CPU tensor of one element
  /// may be among its inputs, and is passed by value. Only handlers need the `footprint`.
  void launch(c10::ArrayRef<Argument> arguments, c10::IntArrayRef footprint) const;

 private:
  bool writes(size_t position) const;
  bool isHostScalar(const at::Tensor& tensor, size_t position) const;
  c10::DeviceIndex deviceOf(c10::ArrayRef<Argument> arguments) const;

  const std::string& name_; ///< Never destroyed, since a trace may outlive the kernel.
  Entry entry_;
  std::vector<size_t> written_;
};

} // namespace openreg::inductor
