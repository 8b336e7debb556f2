#include "runtime/Launch.h"

#include <ATen/EmptyTensor.h>
#include <ATen/core/TensorBase.h>

#include <cstring>
#include <span>

#include "integrations/extensions/openreg_launch.h"
#include "runtime/Device.h"
#include "runtime/Window.h"

void openreg::launchOrThrow(const openregLaunchInfo& info, openregKernel kernel) {
  TORCH_CHECK_VALUE(info.op != nullptr && kernel != nullptr, "A launch needs a name and a kernel");
  std::vector<const at::TensorBase*> tensors;
  std::vector<void*> data;
  const auto add = [&](AtenTensorHandle handle, bool written) {
    const auto* const tensor = reinterpret_cast<const at::TensorBase*>(handle);
    TORCH_CHECK(tensor != nullptr && tensor->defined(), info.op, " was given an undefined tensor");
    const c10::Device first = (tensors.empty() ? tensor : tensors.front())->device();
    TORCH_CHECK(
        tensor->device() == first,
        "Expected all tensors to be on the same device, but found at least two devices, ", first,
        " and ", tensor->device(), "! In ", info.op, ".");
    TORCH_CHECK(
        first.type() == kOpenReg && tensor->layout() == c10::kStrided && !tensor->is_nested(),
        info.op, " takes strided openreg tensors, but got ", tensor->toString());
    TORCH_CHECK(
        at::detail::computeStorageNbytes(
            tensor->sizes(), tensor->strides(), tensor->itemsize(), tensor->storage_offset()) <=
            tensor->storage().nbytes(),
        info.op, " was given a tensor that is larger than its storage");
    tensors.push_back(tensor);
    // NOLINTNEXTLINE(cppcoreguidelines-pro-type-const-cast): one array holds both kinds.
    void* const read = written ? nullptr : const_cast<void*>(tensor->const_data_ptr());
    data.push_back(toWindow(written ? tensor->mutable_data_ptr() : read));
  };
  // Writes first: one may move a copy-on-write storage that is also read.
  for (AtenTensorHandle handle : std::span(info.writes, info.writeCount)) {
    add(handle, /*written=*/true);
  }
  for (AtenTensorHandle handle : std::span(info.reads, info.readCount)) {
    add(handle, /*written=*/false);
  }
  std::ranges::rotate(data, data.begin() + static_cast<ptrdiff_t>(info.writeCount));

  std::vector<std::max_align_t> arguments((info.argumentSize / sizeof(std::max_align_t)) + 1);
  if (info.argumentSize > 0) {
    std::memcpy(arguments.data(), info.arguments, info.argumentSize);
  }
  const c10::ArrayRef<const at::TensorBase*> all(tensors);
  launch(
      {info.op, all.slice(info.writeCount), all.slice(0, info.writeCount)},
      currentStream(tensors.empty() ? c10::DeviceIndex{-1} : tensors.front()->device().index()),
      [kernel, data = std::move(data), arguments = std::move(arguments)] {
        const char* const failure = kernel(data.data(), arguments.data());
        TORCH_CHECK(failure == nullptr, failure);
      });
}

const char* openregLaunch(const openregLaunchInfo* info, openregKernel kernel) {
  thread_local std::string failure;
  try {
    openreg::launchOrThrow(*info, kernel);
    return nullptr;
  } catch (const c10::Error& error) {
    failure = error.what_without_backtrace();
  } catch (const std::exception& error) {
    failure = error.what();
  }
  return failure.c_str();
}
