#include "simulator/graph/ResultShapes.h"

#include <ATen/CPUGeneratorImpl.h>
#include <c10/core/CPUAllocator.h>

#include <cstring>

#include "aten/fallback/StandIns.h"
#include "native/minimal/Factory.h"
#include "native/minimal/WindowTensor.h"
#include "runtime/Device.h"
#include "runtime/allocator/Allocator.h"
#include "simulator/MetaCall.h"
#include "simulator/graph/Arguments.h"
#include "simulator/graph/Tensors.h"

namespace openreg::graph {
namespace {

/// Stand-ins hold zeros, and only their sizes go back to the device.
struct BlankStaging final : Staging {
  c10::Storage standIn(const c10::Storage& device) const override {
    return {
        c10::Storage::use_byte_size_t(), device.sym_nbytes(), c10::GetCPUAllocator(),
        device.resizable()};
  }

  void load(const c10::Storage& host, const c10::Storage& /*device*/, size_t begin, size_t end)
      const override {
    std::memset(static_cast<char*>(host.mutable_data()) + begin, 0, end - begin);
  }

  void followResize(const c10::Storage& host, const c10::Storage& device) const override {
    resizeStorage(device, host.nbytes());
  }

  void store(const at::Tensor& /*host*/, const at::Tensor& /*device*/) const override {}

  c10::Storage toDevice(const c10::Storage& host, bool /*sole*/) const override {
    return {
        c10::Storage::use_byte_size_t(), host.sym_nbytes(), &deviceAllocator(), /*resizable=*/true};
  }

  bool sharesMemory() const override {
    return false;
  }
};

/// Unlike `fill_`, it takes a tensor that overlaps itself.
void fillWithOnes(const at::Tensor& tensor) {
  if (tensor.numel() > 0 && !tensor._is_zerotensor()) {
    const auto end = static_cast<int64_t>(native::checkedExtent(tensor) / tensor.itemsize());
    tensor.as_strided({end - tensor.storage_offset()}, {1}).fill_(1);
  }
}

c10::Stack tryOnBlanks(
    const FallbackPlan& plan,
    const c10::OperatorHandle& op,
    c10::ArrayRef<c10::IValue> arguments,
    c10::ArrayRef<at::Tensor> written,
    bool ones) {
  const BlankStaging staging;
  StandIns standIns(staging);
  c10::Stack stack = translate(
      plan, arguments,
      [&](const at::Tensor& tensor) {
        at::Tensor host = standIns.toHost(tensor);
        if (ones) {
          fillWithOnes(host);
        }
        return host;
      },
      [](const c10::IValue& /*generator*/) { return at::detail::createCPUGenerator(); });
  // A user's executor may know an operator that the CPU does not.
  const bool hasKernel = op.hasComputedKernelForDispatchKey(c10::DispatchKey::CPU);
  callKernel(hasKernel ? runKernelSteps : runChain, plan, op, stack);
  standIns.followResizes();
  for (const at::Tensor& tensor : written) {
    standIns.writeBack(tensor);
  }
  for (c10::IValue& result : stack) {
    result = mapTensors(result, [&](const at::Tensor& host) { return standIns.toDevice(host); });
  }
  return stack;
}

c10::Stack tryOnMeta(
    const FallbackPlan& plan, const c10::OperatorHandle& op, c10::ArrayRef<c10::IValue> arguments) {
  MetaCall call(arguments, kOpenReg);
  call.run(op);
  TORCH_CHECK(!call.resizes(arguments), plan.op, " resizes an argument");
  TORCH_CHECK(!call.returnsView(), plan.op, " returns a view");
  return call.allocateResults(arguments);
}

/// A meta kernel might let the others pass, and the error would wait for the first replay.
bool mayBeAboutValues(const c10::Error& error) {
  return dynamic_cast<const c10::IndexError*>(&error) == nullptr &&
      dynamic_cast<const c10::TypeError*>(&error) == nullptr &&
      dynamic_cast<const c10::NotImplementedError*>(&error) == nullptr;
}

} // namespace

/// Torch's meta kernels do not always give the CPU's strides and dtypes, so they are the last
/// resort, for a kernel that rejects both zeros and ones. For another library's operator they come
/// first, since its kernel may have side effects.
c10::Stack emptyResults(
    const FallbackPlan& plan,
    const c10::OperatorHandle& op,
    c10::ArrayRef<c10::IValue> arguments,
    c10::ArrayRef<at::Tensor> written) {
  enum class Attempt : std::uint8_t { Zeros, Ones, Meta };
  using enum Attempt;
  std::exception_ptr failure;
  for (const Attempt attempt :
       plan.isAten ? std::array{Zeros, Ones, Meta} : std::array{Meta, Zeros, Ones}) {
    try {
      if (attempt != Meta) {
        return tryOnBlanks(plan, op, arguments, written, attempt == Ones);
      }
      if (op.hasKernelForDispatchKey(c10::DispatchKey::Meta)) {
        return tryOnMeta(plan, op, arguments);
      }
    } catch (const c10::OutOfMemoryError&) {
      throw;
    } catch (const c10::Error& error) { // Not Python's, which only its caller can clear.
      if (attempt == Zeros) {
        if (plan.isAten && !mayBeAboutValues(error)) {
          throw;
        }
        failure = std::current_exception();
      }
    }
  }
  std::rethrow_exception(failure);
}

} // namespace openreg::graph
