#include "integrations/inductor/CompiledKernel.h"

#include <ATen/record_function.h>
#include <dlfcn.h>

#include <algorithm>
#include <cstring>
#include <list>
#include <memory>
#include <mutex>
#include <set>

#include "aten/rules/DeviceCheck.h"
#include "native/minimal/Factory.h"
#include "runtime/Device.h"
#include "runtime/Launch.h"
#include "runtime/Window.h"

namespace openreg::inductor {
namespace {

const std::string& intern(const std::string& name) {
  static std::mutex mutex;
  static auto& names = *new std::set<std::string>();
  const std::scoped_lock lock(mutex);
  return *names.insert(name).first;
}

/// One access of a footprint.
struct Touch {
  size_t argument = 0;
  bool writes = false;
  bool exact = false; ///< If not, the fields below are unused.
  int64_t offset = 0;
  c10::IntArrayRef sizes;
  c10::IntArrayRef strides;
};

Touch takeTouch(c10::IntArrayRef& footprint) {
  const auto take = [&](int64_t count) {
    return std::exchange(footprint, footprint.slice(count)).slice(0, count);
  };
  const c10::IntArrayRef head = take(3);
  Touch touch{static_cast<size_t>(head[0]), head[1] != 0, head[2] >= 0};
  if (touch.exact) {
    touch.offset = take(1)[0];
    touch.sizes = take(head[2]);
    touch.strides = take(head[2]);
  }
  return touch;
}

/// A launch's tensors, narrowed to what it touches.
class Operands {
 public:
  void add(const at::Tensor& tensor, const Touch& touch) {
    if (!tensor.is_privateuseone()) {
      return;
    }
    // One kernel may hold several loops, and a later one may read what an earlier one wrote.
    const bool mayBeOwnResult = !touch.writes &&
        std::ranges::any_of(writes_, [&](auto* written) { return written->is_alias_of(tensor); });
    const at::TensorBase& part = parts_.emplace_back(touch.exact ? narrow(tensor, touch) : tensor);
    if (!touch.exact || mayBeOwnResult) {
      partial_.push_back(&part);
    }
    auto& operands = touch.writes ? writes_ : reads_;
    operands.push_back(&part);
  }

  Launch describe(std::string_view name) const {
    return {name, reads_, writes_, LaunchKind::Kernel, partial_};
  }

 private:
  /// Without the dispatcher, whose modes and callbacks must not see an operator here.
  static at::Tensor narrow(const at::Tensor& tensor, const Touch& touch) {
    at::Tensor view = at::detail::make_tensor<c10::TensorImpl>(
        c10::Storage(tensor.storage()), c10::DispatchKeySet(c10::DispatchKey::PrivateUse1),
        tensor.dtype());
    view.unsafeGetTensorImpl()->set_sizes_and_strides(
        touch.sizes, touch.strides, tensor.storage_offset() + touch.offset);
    return view;
  }

  std::list<at::Tensor> parts_;
  std::vector<const at::TensorBase*> reads_;
  std::vector<const at::TensorBase*> writes_;
  std::vector<const at::TensorBase*> partial_;
};

} // namespace

CompiledKernel::CompiledKernel(const std::string& name, Entry entry, std::vector<size_t> written)
    : name_(intern(name)), entry_(entry), written_(std::move(written)) {
  std::ranges::sort(written_);
}

CompiledKernel::Entry CompiledKernel::entryOf(const std::string& library) {
  void* const handle = dlopen(library.c_str(), RTLD_NOW | RTLD_NOLOAD);
  void* const entry = handle != nullptr ? dlsym(handle, "openreg_entry") : nullptr;
  TORCH_CHECK(entry != nullptr, library, " is not a loaded openreg kernel");
  return reinterpret_cast<Entry>(entry);
}

bool CompiledKernel::writes(size_t position) const {
  return std::ranges::binary_search(written_, position);
}

bool CompiledKernel::isHostScalar(const at::Tensor& tensor, size_t position) const {
  return tensor.is_cpu() && tensor.numel() == 1 &&
      tensor.element_size() <= int{sizeof(openregWord)} && !writes(position);
}

/// Tracing has applied the device rules already. This keeps a tensor on another device from causing
/// a fault.
c10::DeviceIndex CompiledKernel::deviceOf(c10::ArrayRef<Argument> arguments) const {
  DeviceCheck check(name_);
  for (size_t position = 0; position < arguments.size(); ++position) {
    const auto* tensor = std::get_if<at::Tensor>(&arguments[position]);
    if (tensor != nullptr && !isHostScalar(*tensor, position)) {
      check.add(*tensor, writes(position) ? "output" : "input", DeviceRule::Same);
    }
  }
  TORCH_CHECK(check.device() >= 0, name_, " was compiled for openreg, but got no tensor there");
  return check.device();
}

void CompiledKernel::launch(c10::ArrayRef<Argument> arguments, c10::IntArrayRef footprint) const {
  RECORD_FUNCTION(name_.c_str(), c10::ArrayRef<const c10::IValue>());
  const Stream stream = currentStream(deviceOf(arguments));

  // The second half has room for the values of CPU scalars, which may change once this returns.
  const size_t count = arguments.size();
  auto words = std::make_shared<std::vector<openregWord>>(2 * count);
  for (size_t position = 0; position < count; ++position) {
    openregWord& word = (*words)[position];
    if (const auto* integer = std::get_if<int64_t>(&arguments[position])) {
      word.integer = *integer;
    } else if (const auto* real = std::get_if<double>(&arguments[position])) {
      word.real = *real;
    } else if (const auto& tensor = std::get<at::Tensor>(arguments[position]); tensor.is_cpu()) {
      word.pointer = &(*words)[count + position];
      std::memcpy(word.pointer, tensor.const_data_ptr(), tensor.element_size());
    } else if (tensor.numel() > 0) {
      native::checkedExtent(tensor);
      // Asking for a mutable pointer would make a copy-on-write input copy itself.
      word.pointer = toWindow(
          // NOLINTNEXTLINE(cppcoreguidelines-pro-type-const-cast): the kernel makes it const again.
          writes(position) ? tensor.mutable_data_ptr()
                           : const_cast<void*>(tensor.const_data_ptr()));
    }
  }

  auto body = [entry = entry_, words = std::move(words)] { entry(words->data()); };
  Operands operands;
  if (launchHandlers.any()) { // Nothing else reads the operands.
    while (!footprint.empty()) {
      const Touch touch = takeTouch(footprint);
      operands.add(std::get<at::Tensor>(arguments.at(touch.argument)), touch);
    }
  }
  openreg::launch(operands.describe(name_), stream, std::move(body));
}

} // namespace openreg::inductor
