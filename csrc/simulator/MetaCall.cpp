#include "simulator/MetaCall.h"

#include <ATen/EmptyTensor.h>
#include <ATen/ops/cumprod_meta_dispatch.h>
#include <ATen/ops/cumsum_meta_dispatch.h>
#include <c10/util/strides.h>

#include <algorithm>

#include "aten/fallback/Arguments.h"
#include "native/minimal/Factory.h"
#include "native/minimal/Resize.h"
#include "native/minimal/WindowTensor.h"

namespace openreg {
namespace {

/// For these scans the dispatcher has a decomposition in Python. It makes a square mask, whose size
/// overflows for a long line. Returns whether it has called the shape function in C++ instead.
bool runScan(const c10::OperatorHandle& op, c10::Stack& stack) {
  const bool isSum = op.schema().name() == "aten::cumsum";
  if (!isSum && op.schema().name() != "aten::cumprod") {
    return false;
  }
  const at::Tensor& input = stack[0].toTensor();
  const int64_t dim = stack[1].toInt();
  const auto dtype = stack[2].toOptional<c10::ScalarType>();
  if (c10::IValue* const out = findArgument(op, stack, "out")) {
    const auto scanInto = isSum ? at::meta::cumsum_out : at::meta::cumprod_out;
    stack = {scanInto(out->toTensor(), input, dim, dtype)};
  } else {
    const auto scan = isSum ? at::meta::cumsum : at::meta::cumprod;
    stack = {scan(input, dim, dtype)};
  }
  return true;
}

} // namespace

MetaCall::MetaCall(c10::ArrayRef<c10::IValue> arguments, c10::DeviceType type) : type_(type) {
  const auto toMeta = [&](const at::Tensor& real) -> at::Tensor {
    if (!standsIn(real)) {
      return real;
    }
    return standIns_.emplace_back(
        real.layout() == at::kStrided
            ? at::detail::empty_strided_meta(real.sizes(), real.strides(), real.scalar_type())
            : at::detail::empty_meta(real.sizes(), real.scalar_type()));
  };
  for (const c10::IValue& value : arguments) {
    if (value.isDevice()) {
      stack.emplace_back(c10::Device(c10::kMeta));
    } else if (value.isGenerator()) {
      stack.emplace_back();
    } else {
      stack.push_back(mapTensors(value, toMeta));
    }
  }
}

void MetaCall::run(const c10::OperatorHandle& op) {
  using c10::DispatchKey;
  const native::BareDispatch bare;
  if (runScan(op, stack)) {
    return;
  }
  const c10::DispatchKeySet keys(DispatchKey::Meta);
  const bool isFactory = op.hasKernelForDispatchKey(DispatchKey::BackendSelect);
  op.redispatchBoxed(isFactory ? keys.add(DispatchKey::BackendSelect) : keys, &stack);
}

bool MetaCall::resizes(c10::ArrayRef<c10::IValue> arguments) const {
  const auto sizesOf = [](const at::Tensor& tensor) { return tensor.sizes(); };
  return !std::ranges::equal(realTensors(arguments), standIns_, {}, sizesOf, sizesOf);
}

bool MetaCall::returnsView() const {
  bool found = false;
  for (const c10::IValue& value : stack) {
    forEachTensor(value, [&](const at::Tensor& result) {
      for (const at::Tensor& standIn : standIns_) {
        found |= !result.is_same(standIn) && result.is_alias_of(standIn);
      }
    });
  }
  return found;
}

c10::Stack MetaCall::allocateResults(c10::ArrayRef<c10::IValue> arguments) const {
  const std::vector<at::Tensor> real = realTensors(arguments);
  for (size_t index = 0; index < real.size(); ++index) {
    const at::Tensor& meta = standIns_[index];
    if (real[index].sizes() == meta.sizes()) {
      continue;
    }
    if (type_ == c10::kCPU) {
      real[index].resize_(meta.sizes());
    } else {
      native::resize_(real[index], meta.sizes(), std::nullopt);
    }
    real[index].unsafeGetTensorImpl()->set_sizes_and_strides(meta.sizes(), meta.strides());
  }
  const auto toReal = [&](const at::Tensor& meta) {
    for (size_t index = 0; index < real.size(); ++index) {
      if (meta.is_same(standIns_[index])) {
        return real[index];
      }
    }
    return allocateLike(meta);
  };
  c10::Stack results;
  for (const c10::IValue& value : stack) {
    results.push_back(mapTensors(value, toReal));
  }
  return results;
}

/// A Python number arrives as a CPU tensor, and takes part in type promotion as a number.
bool MetaCall::standsIn(const at::Tensor& real) const {
  return real.device().type() == type_ && !real.unsafeGetTensorImpl()->is_wrapped_number();
}

std::vector<at::Tensor> MetaCall::realTensors(c10::ArrayRef<c10::IValue> arguments) const {
  std::vector<at::Tensor> tensors;
  for (const c10::IValue& value : arguments) {
    forEachTensor(value, [&](const at::Tensor& tensor) {
      if (standsIn(tensor)) {
        tensors.push_back(tensor);
      }
    });
  }
  return tensors;
}

at::Tensor MetaCall::allocateLike(const at::Tensor& meta) const {
  const c10::DimVector strides = meta.is_non_overlapping_and_dense()
      ? c10::DimVector(meta.strides())
      : c10::contiguous_strides(meta.sizes());
  if (type_ == c10::kCPU) {
    return at::detail::empty_strided_cpu(meta.sizes(), strides, meta.scalar_type());
  }
  return native::allocateStrided(meta.sizes(), strides, meta.scalar_type());
}

} // namespace openreg
