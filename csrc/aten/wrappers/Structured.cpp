#include "aten/wrappers/Structured.h"

#include <ATen/native/Resize.h>

#include "native/minimal/Factory.h"

namespace openreg {
namespace {

void checkInPlace(const at::Tensor& self, at::IntArrayRef sizes, const at::TensorOptions& options) {
  TORCH_CHECK(
      options.dtype() == self.dtype(), "Bad in-place call: input tensor dtype ", self.dtype(),
      " and output tensor dtype ", options.dtype(), " should match");
  TORCH_CHECK(
      sizes == self.sizes(), "Bad in-place call: input tensor size ", self.sizes(),
      " and output tensor size ", sizes, " should match");
}

void resizeOut(
    const at::Tensor& out,
    at::IntArrayRef sizes,
    at::IntArrayRef strides,
    const at::TensorOptions& options) {
  TORCH_CHECK(
      options.dtype() == out.dtype(), "Expected out tensor to have dtype ", options.dtype(),
      ", but got ", out.dtype(), " instead");
  if (!at::native::resize_output(out, sizes)) {
    return; // A tensor of the right size keeps its strides.
  }
  if (!strides.empty()) {
    out.as_strided_(sizes, strides);
  } else if (const auto format = options.memory_format_opt()) {
    out.unsafeGetTensorImpl()->empty_tensor_restride(*format);
  }
}

} // namespace

void StructuredOutput::set(
    Variant variant,
    at::IntArrayRef sizes,
    at::IntArrayRef strides,
    const at::TensorOptions& options) {
  switch (variant) {
    case Variant::Functional:
      own_ = strides.empty()
          ? native::allocate(sizes, options.dtype().toScalarType(), options.memory_format_opt())
          : native::allocateStrided(sizes, strides, options.dtype().toScalarType());
      break;
    case Variant::InPlace:
      checkInPlace(*given_, sizes, options);
      break;
    case Variant::Out:
      resizeOut(*given_, sizes, strides, options);
      break;
  }
}

void StructuredOutput::requireStrides(at::IntArrayRef strides) {
  if (given_ != nullptr && given_->strides() != strides) {
    own_ = native::allocateStrided(given_->sizes(), strides, given_->scalar_type());
  }
}

void StructuredOutput::copyProxyBack() const {
  if (own_.defined()) {
    given_->copy_(own_);
  }
}

} // namespace openreg
