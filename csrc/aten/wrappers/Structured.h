/// Note [Structured kernels]
///
/// PyTorch splits a structured operator in two. Its `meta`, which every backend shares, checks the
/// arguments and describes each output by calling `set_output_*`. A backend's `impl` then fills
/// the outputs. The variants of an operator differ only in what `set_output_*` does, and that is
/// what this file supplies.
#pragma once

#include <ATen/TensorIterator.h>
#include <ATen/core/Tensor.h>

#include <array>
#include <cstdint>
#include <type_traits>

namespace openreg {

enum class Variant : std::uint8_t {
  Functional, ///< Allocates its outputs.
  InPlace, ///< Checks that `self` fits.
  Out, ///< Resizes the tensors that it was given.
};

/// One output of a call.
class StructuredOutput {
 public:
  StructuredOutput() = default;
  explicit StructuredOutput(const at::Tensor& given) : given_(&given) {}

  /// Makes the output match `meta`'s description. Empty `strides` mean contiguous.
  void set(
      Variant variant,
      at::IntArrayRef sizes,
      at::IntArrayRef strides,
      const at::TensorOptions& options);

  /// If the caller's tensor has other strides, gives the kernel a proxy to write instead.
  void requireStrides(at::IntArrayRef strides);
  void copyProxyBack() const;

  /// What the kernel writes. Undefined until `set`, in the functional variant.
  const at::Tensor& get() const {
    return given_ != nullptr && !own_.defined() ? *given_ : own_;
  }

  at::Tensor release() {
    return std::move(own_);
  }

 private:
  const at::Tensor* given_ = nullptr;
  at::Tensor own_; ///< A new result, or a proxy for `given_`.
};

/// One call of `Op`, a class of native/Operators.h, on the current device.
template <typename Op, Variant variant, size_t outputCount>
class Structured final : public Op {
 public:
  /// Borrows the caller's outputs, if the variant has any.
  template <typename... Tensors>
  explicit Structured(const Tensors&... given) : outputs_{StructuredOutput(given)...} {}

  /// The kernel relies on these strides.
  void set_output_strided(
      int64_t index,
      at::IntArrayRef sizes,
      at::IntArrayRef strides,
      at::TensorOptions options) override {
    outputs_[index].set(variant, sizes, strides, options);
    outputs_[index].requireStrides(strides);
    tellIterator(index, sizes, strides, options);
  }

  /// The kernel takes any strides; these are for an output that has to be allocated.
  void set_output_raw_strided(
      int64_t index,
      at::IntArrayRef sizes,
      at::IntArrayRef strides,
      at::TensorOptions options) override {
    outputs_[index].set(variant, sizes, strides, options);
    tellIterator(index, sizes, strides, options);
  }

  const at::Tensor& maybe_get_output(int64_t index) override {
    return outputs_[index].get();
  }

  void copyProxiesBack() const {
    for (const StructuredOutput& output : outputs_) {
      output.copyProxyBack();
    }
  }

  at::Tensor release(size_t index) {
    return outputs_[index].release();
  }

 private:
  /// An elementwise operator is its own TensorIterator, which now fetches the output.
  void tellIterator(
      int64_t index, at::IntArrayRef sizes, at::IntArrayRef strides, at::TensorOptions options) {
    if constexpr (std::is_base_of_v<at::TensorIteratorBase, Op>) {
      at::TensorIteratorBase::set_output_raw_strided(index, sizes, strides, options);
    }
  }

  std::array<StructuredOutput, outputCount> outputs_;
};

} // namespace openreg
