#include "simulator/machine/Launch.h"

#include <ATen/core/symbol.h>
#include <ATen/record_function.h>
#include <c10/core/Storage.h>
#include <c10/util/ScopeExit.h>

#include "runtime/Launch.h"
#include "runtime/Profile.h"
#include "runtime/Window.h"
#include "runtime/allocator/Caches.h"
#include "simulator/cuda_mode/DeviceAsserts.h"
#include "simulator/machine/Grid.h"
#include "simulator/machine/Inspector.h"
#include "simulator/machine/Specializer.h"

namespace openreg::machine {
namespace {

Buffer bufferOf(const at::Tensor& tensor, const Parameter& parameter) {
  Buffer buffer{
      .isTensor = true,
      .itemSize = tensor.element_size(),
      .sizes = c10::DimVector(tensor.sizes()),
      .strides = c10::DimVector(tensor.strides())};
  if (tensor.numel() == 0) {
    return buffer;
  }
  // Asking for a mutable pointer would make a copy-on-write input copy itself.
  const void* const first =
      parameter.mayBeWritten ? tensor.mutable_data_ptr() : tensor.const_data_ptr();
  const auto* const begin = static_cast<const char*>(tensor.storage().data());
  buffer.first = reinterpret_cast<int64_t>(first);
  buffer.begin = reinterpret_cast<int64_t>(begin);
  buffer.end = buffer.begin + static_cast<int64_t>(tensor.storage().nbytes());
  buffer.data = const_cast<char*>(tensor.is_cpu() ? begin : toWindow(begin));
  return buffer;
}

/// What a kernel needs, for as long as any of its programs runs.
struct LaunchData {
  std::shared_ptr<const Executable> executable;
  Arguments arguments;
  bool isCuda;

  /// In CUDA mode a fault kills the device. Otherwise it fails the stream.
  void reportingFaults(c10::function_ref<void()> run) const {
    try {
      run();
    } catch (const Fault& fault) {
      TORCH_CHECK(isCuda, fault.summary, "\n", fault.what());
      cuda_mode::failDevice(fault.code, fault.summary, fault.what());
    }
  }
};

/// What a kernel that runs on the launching thread leaves to `launchProgram`.
struct Remainder {
  std::shared_ptr<Programs> waiting; ///< See Note [Programs that wait].
  bool wasInspected = false;
  std::exception_ptr interruption; ///< See Note [Ending a launch early].
};

thread_local Remainder* launcherRemainder = nullptr;

void runPrograms(const LaunchData& data, Remainder* left) {
  const int64_t count = countPrograms(data.arguments.grid);
  std::unique_ptr<const Executable> specialized; // Programs that may wait never have one.
  const auto executableFor = [&](bool isInspected) -> const Executable& {
    specialized = specialize(*data.executable, data.arguments, isInspected);
    return specialized ? *specialized : *data.executable;
  };
  Watchdog watchdog;
  std::shared_ptr<Programs> programs;
  bool isDone = false;
  const bool isInspected = sanitizer::inspect([&](sanitizer::Inspection& inspection) {
    const Executable& executable = executableFor(true);
    Inspector inspector(executable, data.arguments, inspection);
    programs = std::make_shared<Programs>(executable, data.arguments, &inspector, 0, count);
    isDone = true; // Unless `run` returns, a finding has stopped it for good.
    isDone = programs->run(watchdog);
    inspector.finish();
    if (!isDone) {
      programs->stopInspecting();
      inspection.assumeAllWritten();
    }
  });
  if (!isInspected && !data.executable->isSerial) {
    runInParallel(executableFor(false), data.arguments, watchdog);
    return;
  }
  if (!isInspected) {
    programs = std::make_shared<Programs>(executableFor(false), data.arguments, nullptr, 0, count);
    isDone = programs->run(watchdog);
  }
  if (!isDone && left != nullptr) {
    *left = {std::move(programs), isInspected};
  } else if (!isDone) {
    programs->finish(watchdog);
  }
}

void runLaunch(const LaunchData& data) {
  Remainder* const left = std::exchange(launcherRemainder, nullptr);
  const auto leaveToLauncher = [&] {
    if (left == nullptr) {
      throw;
    }
    left->interruption = std::current_exception();
  };
  try {
    data.reportingFaults([&] { runPrograms(data, left); });
  } catch (const Interrupted&) {
    leaveToLauncher();
  } catch (const c10::OutOfMemoryError&) {
    leaveToLauncher();
  }
}

/// To the handlers it is still the same launch, so they are not told of it again.
void finishOnWorker(const Stream& stream, std::shared_ptr<const LaunchData> data, Remainder left) {
  if (left.wasInspected) {
    TORCH_WARN(
        data->executable->program.name,
        " waits for another stream or for the host. The sanitizer does not "
        "check what it does after that wait.");
  }
  auto kernel = makeKernel([data = std::move(data), programs = std::move(left.waiting)] {
    Watchdog watchdog;
    data->reportingFaults([&] { programs->finish(watchdog); });
  });
  Task task{.stream = stream, .kernel = std::move(kernel), .isDeferred = true};
  enqueue(task);
}

} // namespace

std::vector<std::optional<at::Tensor>> findTensors(const std::vector<int64_t>& words) {
  std::vector<std::optional<at::Tensor>> tensors(words.size());
  std::vector<std::pair<int64_t, size_t>> sorted;
  sorted.reserve(words.size());
  for (size_t i = 0; i < words.size(); ++i) {
    sorted.emplace_back(words[i], i);
  }
  std::ranges::sort(sorted);
  caches().forEachBlock([&](const Block& block) {
    const auto begin = reinterpret_cast<int64_t>(block.pointer);
    const auto size = static_cast<int64_t>(block.requested);
    if (block.free || block.retiring) {
      return;
    }
    auto each = std::ranges::lower_bound(sorted, std::pair(begin, size_t{0}));
    for (; each != sorted.end() && each->first < begin + size; ++each) {
      c10::Storage storage(
          c10::Storage::use_byte_size_t(), size,
          c10::DataPtr(block.pointer, {c10::kPrivateUse1, block.cache().device()}));
      at::Tensor tensor = at::detail::make_tensor<c10::TensorImpl>(
          std::move(storage), c10::DispatchKeySet(c10::DispatchKey::PrivateUse1),
          caffe2::TypeMeta::Make<uint8_t>());
      const int64_t offset = each->first - begin;
      tensor.unsafeGetTensorImpl()->set_sizes_contiguous({size - offset});
      tensor.unsafeGetTensorImpl()->set_storage_offset(offset);
      tensors[each->second] = std::move(tensor);
    }
  });
  return tensors;
}

void launchProgram(
    const std::shared_ptr<const Executable>& executable,
    const Coordinates& grid,
    int64_t residentPrograms,
    const Stream& stream,
    c10::ArrayRef<Argument> values) {
  const Program& program = executable->program;
  TORCH_CHECK_TYPE(
      values.size() == program.parameters.size(), program.name, " has ", program.parameters.size(),
      " parameters, and was given ", values.size(), ".");
  Arguments arguments{
      .grid = grid,
      .residentPrograms = residentPrograms,
      .buffers = std::vector<Buffer>(values.size() + 1)};
  std::vector<const at::TensorBase*> reads;
  std::vector<const at::TensorBase*> writes;
  std::vector<const at::TensorBase*> all;
  bool usesHost = false;
  for (size_t i = 0; i < values.size(); ++i) {
    const Parameter& parameter = program.parameters[i];
    const auto* const tensor = std::get_if<at::Tensor>(&values[i]);
    if (tensor == nullptr) {
      arguments.words.push_back(std::get<int64_t>(values[i]));
      continue;
    }
    const Buffer& buffer = arguments.buffers[i + 1] = bufferOf(*tensor, parameter);
    arguments.words.push_back(tagged(buffer.first, i + 1));
    usesHost |= tensor->is_cpu() && buffer.first != 0;
    if (tensor->is_privateuseone() && (parameter.mayBeRead || parameter.mayBeWritten)) {
      all.push_back(tensor);
      if (parameter.mayBeRead) {
        reads.push_back(tensor);
      }
      if (parameter.mayBeWritten) {
        writes.push_back(tensor);
      }
    }
  }

  // A trace may outlive the kernel.
  const std::string_view name =
      c10::Symbol::fromQualString("attr::" + program.name).toUnqualString();
  RECORD_FUNCTION(name.data(), c10::ArrayRef<const c10::IValue>());
  const bool isCuda = profile().level >= Level::Cuda;
  const auto data = std::make_shared<const LaunchData>(executable, std::move(arguments), isCuda);
  Remainder left;
  launcherRemainder = &left;
  const auto done = c10::make_scope_exit([] { launcherRemainder = nullptr; });
  // The sanitizer's guards on pinned pages cannot be lifted during an inspection.
  launch(
      {.op = name, .reads = reads, .writes = writes, .partial = all, .isInspected = !usesHost},
      stream, [data] { runLaunch(*data); });
  if (left.interruption) {
    std::rethrow_exception(left.interruption);
  }
  if (left.waiting) {
    finishOnWorker(stream, data, std::move(left));
  }
  cuda_mode::reportIfBlocking();
}

} // namespace openreg::machine
