#include "simulator/triton/Launch.h"

#include <ATen/core/symbol.h>
#include <ATen/record_function.h>

#include "runtime/Launch.h"
#include "runtime/Pointers.h"
#include "runtime/Window.h"
#include "simulator/cuda_mode/CudaHandler.h"
#include "simulator/cuda_mode/DeviceAsserts.h"
#include "simulator/triton/Grid.h"
#include "simulator/triton/Inspector.h"

namespace openreg::triton {
namespace {

/// As on a GPU, an empty tensor may be anywhere, and one on the host must be pinned.
Buffer bufferOf(const at::Tensor& tensor, const Parameter& parameter, c10::DeviceIndex device) {
  Buffer buffer{
      .itemSize = tensor.element_size(),
      .sizes = c10::DimVector(tensor.sizes()),
      .strides = c10::DimVector(tensor.strides())};
  if (tensor.numel() == 0) {
    return buffer;
  }
  const bool isPinned =
      tensor.is_cpu() && attributesOf(tensor.const_data_ptr()).type == orMemoryTypeHost;
  TORCH_CHECK_VALUE(
      isPinned || tensor.device() == c10::Device(c10::kPrivateUse1, device),
      "Pointer argument (at ", parameter.position,
      ") cannot be accessed from Triton (cpu tensor?) `", parameter.name, "` is on ",
      nameOf(tensor.device()), ", and the current device is ", nameOf({c10::kPrivateUse1, device}),
      ".");
  // Asking for a mutable pointer would make a copy-on-write input copy itself.
  const void* const first =
      parameter.mayBeWritten ? tensor.mutable_data_ptr() : tensor.const_data_ptr();
  const auto* const begin = static_cast<const char*>(tensor.storage().data());
  buffer.first = reinterpret_cast<int64_t>(first);
  buffer.begin = reinterpret_cast<int64_t>(begin);
  buffer.end = buffer.begin + static_cast<int64_t>(tensor.storage().nbytes());
  buffer.shift = isPinned ? 0 : toWindow(begin) - begin;
  return buffer;
}

void runLaunch(const Program& program, const Arguments& arguments, bool isCuda) {
  try {
    const bool isInspected = sanitizer::inspect([&](sanitizer::Inspection& inspection) {
      Inspector inspector(program, arguments, inspection);
      runGrid(program, arguments, &inspector);
      inspector.finish();
    });
    if (!isInspected) {
      runGrid(program, arguments, nullptr);
    }
  } catch (const Fault& fault) {
    TORCH_CHECK(isCuda, fault.summary, "\n", fault.what());
    cuda_mode::failDevice(fault.code, fault.summary, fault.what());
  }
}

} // namespace

void launchProgram(
    const std::shared_ptr<const Program>& program,
    const Coordinates& grid,
    const Stream& stream,
    c10::ArrayRef<Argument> values) {
  TORCH_INTERNAL_ASSERT(values.size() == program->parameters.size());
  Arguments arguments{.grid = grid, .buffers = std::vector<Buffer>(values.size() + 1)};
  std::vector<const at::TensorBase*> reads;
  std::vector<const at::TensorBase*> writes;
  std::vector<const at::TensorBase*> all;
  bool usesHost = false;
  for (size_t i = 0; i < values.size(); ++i) {
    const Parameter& parameter = program->parameters[i];
    const auto* const tensor = std::get_if<at::Tensor>(&values[i]);
    if (tensor == nullptr) {
      arguments.words.push_back(std::get<int64_t>(values[i]));
      continue;
    }
    const Buffer& buffer = arguments.buffers[i + 1] =
        bufferOf(*tensor, parameter, stream.deviceIndex());
    arguments.words.push_back(buffer.first | static_cast<int64_t>((i + 1) << kAddressBits));
    usesHost |= tensor->is_cpu() && buffer.first != 0;
    if (tensor->is_privateuseone()) {
      all.push_back(tensor);
      parameter.mayBeRead ? reads.push_back(tensor) : void();
      parameter.mayBeWritten ? writes.push_back(tensor) : void();
    }
  }

  // A trace may outlive the kernel.
  const std::string_view name =
      c10::Symbol::fromQualString("attr::" + program->name).toUnqualString();
  RECORD_FUNCTION(name.data(), c10::ArrayRef<const c10::IValue>());
  const bool isCuda = std::ranges::count(handlers(), &cuda_mode::cudaHandler()) > 0;
  // The sanitizer's guards on pinned pages cannot be lifted during an inspection.
  launch(
      {.op = name, .reads = reads, .writes = writes, .partial = all, .isInspected = !usesHost},
      stream, [program, arguments = std::move(arguments), isCuda] {
        runLaunch(*program, arguments, isCuda);
      });
  cuda_mode::reportIfBlocking();
}

} // namespace openreg::triton
