/// Note [Compiled kernels]
///
/// Inductor writes C++ for the device as it would for the CPU. What makes the result a device
/// kernel is how it is started: through the launch point, in stream order, with the window's
/// addresses.
/// PORT(inductor): if your compiler emits its own binaries, load and launch them here.
#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <string>
#include <variant>
#include <vector>

namespace openreg::inductor {

using Argument = std::variant<at::Tensor, int64_t, double>;

/// Elements of one argument that a kernel reads or writes, in the order in which it does so.
struct Touch {
  size_t argument;
  bool writes;
  /// False if only some unknown part of the argument matters. The rest of the fields are unused.
  bool exact;
  int64_t offset; ///< From the argument's first element.
  std::vector<int64_t> sizes;
  std::vector<int64_t> strides;
};

class CompiledKernel {
 public:
  /// `library` is the path of a loaded library that exports `void openreg_entry(Word*)`, and that
  /// stays loaded. `written` has the positions of the arguments that it may write.
  CompiledKernel(const std::string& name, const std::string& library, std::vector<size_t> written);

  /// Queues the kernel on the current stream of its tensors' device. A CPU tensor of one element
  /// may be among its inputs, and is passed by value. Only handlers need `touches`.
  void launch(c10::ArrayRef<Argument> arguments, c10::ArrayRef<Touch> touches) const;

  /// One argument, as the generated code declares it too.
  union Word {
    void* pointer;
    int64_t integer;
    double real;
  };

 private:
  bool writes(size_t position) const;
  bool isHostScalar(const at::Tensor& tensor, size_t position) const;
  c10::DeviceIndex deviceOf(c10::ArrayRef<Argument> arguments) const;

  const std::string& name_; ///< Never destroyed, since a trace may outlive the kernel.
  void (*entry_)(const Word*);
  std::vector<size_t> written_;
};

} // namespace openreg::inductor
