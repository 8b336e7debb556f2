#include "simulator/cards/Temporaries.h"

#include <ATen/Context.h>
#include <ATen/ceil_div.h>
#include <ATen/core/Tensor.h>
#include <ATen/core/dispatch/Dispatcher.h>

#include <algorithm>
#include <bit>
#include <map>
#include <numeric>

namespace openreg::cards {
namespace {

using at::TensorBase;

struct Sizing {
  const Task& task;
  const Card& card;
  Temporaries& found;

  const TensorBase& input(size_t index) const {
    return *task.what.reads[index];
  }

  /// Only a fallback has them.
  const c10::IValue& argument(std::string_view name) const {
    const c10::FunctionSchema& schema = task.op->schema();
    return torch::jit::peek(
        *task.stack, schema.argumentIndexWithName(name).value(), schema.arguments().size());
  }

  void copyUnless(bool isUsable, const TensorBase& tensor) const {
    if (!isUsable) {
      found.sizes.push_back(tensor.nbytes());
    }
  }
};

/// cuBLAS takes a matrix by row or by column.
void product(const Sizing& call) {
  call.found.usesCublas = true;
  const bool hasBias = call.task.op != nullptr && call.task.what.reads.size() == 3;
  for (const TensorBase* factor : call.task.what.reads.slice(hasBias ? 1 : 0, 2)) {
    const auto hasLines = [&](int64_t along, int64_t across) {
      return (factor->stride(along) == 1 || factor->size(along) == 1) &&
          (factor->stride(across) >= factor->size(along) || factor->size(across) == 1);
    };
    call.copyUnless(factor->dim() < 2 || hasLines(-1, -2) || hasLines(-2, -1), *factor);
  }
}

void contiguousInputs(const Sizing& call) {
  for (const TensorBase* tensor : call.task.what.reads) {
    call.copyUnless(tensor->is_contiguous(), *tensor);
  }
}

/// It multiplies the gradient by the output first.
void softmaxGradient(const Sizing& call) {
  call.found.sizes.push_back(call.input(0).nbytes());
  call.copyUnless(
      call.input(0).is_contiguous() || !call.input(0).is_non_overlapping_and_dense(),
      call.input(0));
}

/// A sum down long columns, such as a bias's gradient, is shared among blocks, which meet in a
/// buffer that has a row for each of their threads. Follows ATen/native/cuda/Reduce.cuh.
void columnSum(const Sizing& call) {
  const TensorBase& input = call.input(0);
  if (call.task.what.writes.empty() || !input.is_contiguous()) {
    return;
  }
  const TensorBase& out = *call.task.what.writes.front();
  const int64_t columns = out.numel();
  const int64_t rows = input.numel() / std::max<int64_t>(columns, 1);
  if (columns <= 1 || rows <= 1 || out.size(-1) != input.size(-1) ||
      (out.size(0) == input.size(0) && out.size(0) > 1)) {
    return;
  }
  constexpr int64_t kWarp = 32;
  const auto floor2 = [](int64_t n) { return static_cast<int64_t>(std::bit_floor<uint64_t>(n)); };
  const int64_t vector = std::gcd<int64_t>(columns, 4);
  const int64_t most = 512 / vector;
  const int64_t widest = floor2(columns / vector);
  const int64_t height = std::min(floor2(rows), most / std::min(widest, kWarp));
  const int64_t width = std::min(widest, most / height);
  const int64_t perThread = at::ceil_div(rows, height);
  const int64_t blocks = at::ceil_div(columns / vector, width);
  const int64_t resident =
      call.card.multiprocessors * (call.card.threadsPerMultiprocessor / (width * height));
  if (perThread < 256 || blocks > resident) {
    return;
  }
  const int64_t shares = std::clamp(
      at::ceil_div(resident, blocks), at::ceil_div<int64_t>(perThread, 256),
      at::ceil_div<int64_t>(perThread, 16));
  if (shares > 1) {
    call.found.sizes.push_back(
        std::max<size_t>(out.itemsize(), 4) * columns * shares * width * vector);
  }
}

/// A line that is too long for a block's shared memory goes through a radix sort, which takes the
/// positions to permute, and a second copy of those and of the keys. Very long lines go one by one.
void sort(const Sizing& call) {
  const TensorBase& input = call.input(0);
  const int64_t length = input.dim() == 0 ? 1 : input.size(call.argument("dim").toInt());
  if (length > 4096) {
    const size_t count = length >= 1'000'000 ? length : input.numel();
    call.found.sizes.append(
        {count * sizeof(int64_t), count * (sizeof(int64_t) + input.itemsize())});
  }
}

/// The fused kernels sum the query's gradient in float32, and give each query head its own gradient
/// of a shared key and value.
void attentionGradient(const Sizing& call) {
  const TensorBase& query = call.input(1);
  const TensorBase& key = call.input(2);
  call.found.sizes.push_back(query.numel() * sizeof(float));
  if (const int64_t group = query.size(1) / key.size(1); group > 1) {
    call.found.sizes.append(2, key.nbytes() * group);
  }
}

/// Tensor cores read channels last, so for other layouts cuDNN's workspace holds a transposed copy
/// of the input, the weight and the output. A kernel of one element needs none, nor does a
/// depthwise one.
void convolution(const Sizing& call) {
  const at::Tensor& input = call.argument("input").toTensor();
  const at::Tensor& weight = call.argument("weight").toTensor();
  if (input.dim() < 3 || input.dim() != weight.dim()) {
    return;
  }
  const bool isBackward = call.task.what.op.ends_with("backward");
  const at::MemoryFormat format = weight.suggest_memory_format() != at::MemoryFormat::Contiguous
      ? weight.suggest_memory_format()
      : input.suggest_memory_format();
  for (const TensorBase* tensor : call.task.what.reads.slice(0, isBackward ? 2 : 1)) {
    call.copyUnless(tensor->dim() != input.dim() || tensor->is_contiguous(format), *tensor);
  }
  const int64_t groups = call.argument("groups").toInt();
  if (format != at::MemoryFormat::Contiguous || (groups > 1 && weight.size(1) == 1) ||
      weight.numel() == weight.size(0) * weight.size(1) ||
      !at::globalContext().userEnabledCuDNN()) {
    return;
  }
  const bool isTransposed = call.argument("transposed").toBool();
  double output = static_cast<double>(input.nbytes()) / static_cast<double>(input.size(1)) *
      static_cast<double>(isTransposed ? weight.size(1) * groups : weight.size(0));
  const c10::DimVector strides = call.argument("stride").toDimVector();
  for (int64_t dim = 0; dim < input.dim() - 2 && !strides.empty(); ++dim) {
    const auto stride = static_cast<double>(std::max<int64_t>(1, strides[dim % strides.size()]));
    output = isTransposed ? output * stride : output / stride;
  }
  call.found.cudnnWorkspace = input.nbytes() + weight.nbytes() + static_cast<size_t>(output);
}

struct SizingRule {
  size_t inputs; ///< That it reads at least.
  void (*size)(const Sizing&);
};

} // namespace

Temporaries temporariesOf(const Task& task, const Card& card) {
  static const auto& kRules = *new std::map<std::string_view, SizingRule>{
      {"aten::_addmm_activation", {2, product}},
      {"aten::addbmm", {2, product}},
      {"aten::addmm", {2, product}},
      {"aten::addmv", {2, product}},
      {"aten::baddbmm", {2, product}},
      {"aten::bmm", {2, product}},
      {"aten::dot", {2, product}},
      {"aten::mm", {2, product}},
      {"aten::_log_softmax", {1, contiguousInputs}},
      {"aten::_log_softmax_backward_data", {2, contiguousInputs}},
      {"aten::_softmax", {1, contiguousInputs}},
      {"aten::native_layer_norm", {1, contiguousInputs}},
      {"aten::native_layer_norm_backward", {2, contiguousInputs}},
      {"aten::_softmax_backward_data", {2, softmaxGradient}},
      {"aten::sort", {1, sort}},
      {"aten::sum", {1, columnSum}},
      {"aten::_scaled_dot_product_flash_attention_for_cpu_backward", {3, attentionGradient}},
      {"openreg::_attention_math_backward", {3, attentionGradient}},
      {"aten::_convolution", {2, convolution}},
      {"aten::convolution", {2, convolution}},
      {"aten::convolution_backward", {3, convolution}}};
  const Launch& what = task.what;
  const auto rule = kRules.find(what.op.substr(0, what.op.find_first_of('.')));
  const auto isOrdinary = [](const TensorBase* tensor) {
    return tensor->key_set().has(c10::DispatchKey::Dense) && tensor->numel() > 0;
  };
  Temporaries found;
  if (rule != kRules.end() && what.reads.size() >= rule->second.inputs &&
      std::ranges::all_of(what.reads, isOrdinary) &&
      (what.kind != LaunchKind::Fallback || task.op != nullptr) &&
      ((rule->second.size != convolution && rule->second.size != sort) || task.op != nullptr)) {
    rule->second.size({task, card, found});
  }
  return found;
}

} // namespace openreg::cards
