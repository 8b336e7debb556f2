#include "native/HalfProducts.h"

#include <ATen/Context.h>
#include <ATen/Parallel.h>
#include <ATen/ceil_div.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/cpu/Utils.h>
#include <ATen/ops/addmm_cpu_dispatch.h>
#include <ATen/ops/baddbmm_cpu_dispatch.h>
#include <ATen/ops/copy_native.h>
#include <ATen/ops/from_blob.h>

#include <cmath>
#include <memory>

#include "native/Kernels.h"
#include "native/minimal/WindowTensor.h"

namespace openreg::native {
namespace {

bool hostHas(const char* feature) {
  const auto features = at::cpu::get_cpu_capabilities();
  const auto found = features.find(feature);
  return found != features.end() && found->second.isBool() && found->second.toBool();
}

/// It says yes to any AVX-512 host, on which it only emulates, and no under `ONEDNN_MAX_CPU_ISA`.
bool oneDnnTakes(const char* query) {
  const auto op = c10::Dispatcher::singleton().findSchema({query, ""});
  c10::Stack stack;
  if (op) {
    const BareDispatch bare;
    op->callBoxed(stack);
  }
  return op && stack.front().toBool();
}

/// Up to this many, a product is bound by reading the other factor, which is then not widened.
constexpr int64_t kMostVectors = 4;

/// Below this many multiplications, setting up the blocks takes longer than the CPU's plain loops.
constexpr int64_t kLeastWork = 8192;

/// Whether `vectors @ matrix` suits `vectorProductKernel`.
bool isVectorProduct(const at::Tensor& vectors, const at::Tensor& matrix, int64_t most) {
  return vectors.dim() == 2 && vectors.size(0) <= most &&
      (matrix.stride(0) == 1 || matrix.stride(1) == 1);
}

/// Room for one block of float32, which is kept so that its pages stay mapped.
class Scratch {
 public:
  /// Has the shape of `block`, a batch of matrices, and is transposed if that is.
  at::Tensor like(const at::Tensor& block) {
    if (block.numel() > size_) {
      size_ = block.numel();
      data_ = std::make_unique_for_overwrite<float[]>(size_); // NOLINT(*-avoid-c-arrays)
    }
    const int64_t rows = block.size(1);
    const int64_t columns = block.size(2);
    const bool byColumn = block.stride(1) == 1 && block.stride(2) != 1;
    return at::from_blob(
        data_.get(), block.sizes(), {rows * columns, byColumn ? 1 : columns, byColumn ? rows : 1},
        at::TensorOptions(at::kFloat));
  }

  at::Tensor widened(const at::Tensor& block) {
    at::Tensor wide = like(block);
    return at::native::copy_(wide, block);
  }

 private:
  std::unique_ptr<float[]> data_; // NOLINT(*-avoid-c-arrays)
  int64_t size_ = 0;
};

/// Up to `length` from `start`.
struct Span {
  int64_t start;
  int64_t length;
};

/// Of a batch of matrices, or of one that stands for a batch of one.
at::Tensor blockOf(const at::Tensor& tensor, Span batch, Span rows, Span columns) {
  const bool isBatch = tensor.dim() == 3;
  const std::array strides{isBatch ? tensor.stride(0) : 0, tensor.stride(-2), tensor.stride(-1)};
  return tensor.as_strided(
      {isBatch ? std::min(batch.length, tensor.size(0) - batch.start) : 1,
       std::min(rows.length, tensor.size(-2) - rows.start),
       std::min(columns.length, tensor.size(-1) - columns.start)},
      strides,
      tensor.storage_offset() + (batch.start * strides[0]) + (rows.start * strides[1]) +
          (columns.start * strides[2]));
}

void accumulate(
    at::Tensor& sum, const at::Tensor& a, const at::Tensor& b, float beta, float alpha) {
  if (sum.size(0) > 1) {
    at::cpu::baddbmm_(sum, a, b, beta, alpha);
  } else {
    at::Tensor matrix = sum[0];
    at::cpu::addmm_(matrix, a[0], b[0], beta, alpha);
  }
}

void multiplyInBlocks(
    const at::Tensor& out,
    const at::Tensor& bias,
    const at::Tensor& a,
    const at::Tensor& b,
    float beta,
    float alpha) {
  thread_local Scratch forA;
  thread_local Scratch forB;
  thread_local Scratch forSum;
  // 1 MiB a block for each thread, up to 16. Widening then takes about 2% of the time.
  const auto side = static_cast<int64_t>(std::sqrt(std::min(at::get_num_threads(), 16)) * 8) * 64;
  const int64_t batches = a.dim() == 3 ? a.size(0) : 1;
  const int64_t m = a.size(-2);
  const int64_t k = a.size(-1);
  const int64_t n = b.size(-1);
  const int64_t together = std::max<int64_t>(1, side * side / std::max({m * k, k * n, m * n}));
  // Blocks of one size, since BLAS shares a thin remainder badly among threads.
  const auto firstOf = [&](int64_t size) {
    return Span{0, at::round_up<int64_t>(at::ceil_div(size, at::ceil_div(size, side)), 16)};
  };
  for (Span batch{0, together}; batch.start < batches; batch.start += together) {
    for (Span rows = firstOf(m); rows.start < m; rows.start += rows.length) {
      at::Tensor wideA;
      for (Span columns = firstOf(n); columns.start < n; columns.start += columns.length) {
        at::Tensor target = blockOf(out, batch, rows, columns);
        at::Tensor sum = forSum.like(target);
        if (beta != 0) {
          at::native::copy_(sum, blockOf(bias, batch, rows, columns));
        }
        for (Span inner = firstOf(k); inner.start < k; inner.start += inner.length) {
          if (k > side || columns.start == 0) {
            wideA = forA.widened(blockOf(a, batch, rows, inner));
          }
          const at::Tensor wideB = forB.widened(blockOf(b, batch, inner, columns));
          accumulate(sum, wideA, wideB, inner.start == 0 ? beta : 1, alpha);
        }
        at::native::copy_(target, sum);
      }
    }
  }
}

} // namespace

bool hostHasInstructionsFor(c10::ScalarType dtype) {
  static const bool bfloat16 = (hostHas("avx512_bf16") || hostHas("bf16")) &&
      oneDnnTakes("mkldnn::_is_mkldnn_bf16_supported");
  static const bool float16 =
      hostHas("avx512_fp16") && oneDnnTakes("mkldnn::_is_mkldnn_fp16_supported");
  return dtype == at::kHalf ? float16 : bfloat16;
}

bool cpuIsFastIn(c10::ScalarType dtype) {
  return hostHasInstructionsFor(dtype) && at::globalContext().userEnabledMkldnn();
}

bool hostHasTilesFor(c10::ScalarType dtype) {
  static const bool bfloat16 = hostHas("amx_bf16");
  static const bool float16 = hostHas("amx_fp16");
  return (dtype == at::kHalf ? float16 : bfloat16) && hostHasInstructionsFor(dtype);
}

bool prefersHalfProduct(const at::Tensor& a, const at::Tensor& b) {
  if (!isHalf(a.scalar_type()) || a.numel() * b.size(-1) < kLeastWork) {
    return false;
  }
  // Instructions do not help with one vector, and oneDNN takes long to set up.
  return !cpuIsFastIn(a.scalar_type()) || isVectorProduct(a, b, 1);
}

void multiplyHalves(
    const at::Tensor& out,
    const at::Tensor& bias,
    const at::Tensor& a,
    const at::Tensor& b,
    float beta,
    float alpha) {
  const BareDispatch bare;
  const at::Tensor addend = beta == 0 ? out : bias.expand(out.sizes());
  if (isVectorProduct(a, b, kMostVectors)) {
    OPENREG_KERNEL(vectorProductKernel)(out, addend, a, b, beta, alpha);
  } else if (b.dim() == 2 && b.size(1) <= kMostVectors && (a.stride(0) == 1 || a.stride(1) == 1)) {
    OPENREG_KERNEL(vectorProductKernel)(out.t(), addend.t(), b.t(), a.t(), beta, alpha);
  } else {
    multiplyInBlocks(out, addend, a, b, beta, alpha);
  }
}

} // namespace openreg::native
