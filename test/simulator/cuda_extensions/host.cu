// One operator for each thing that an extension's host code does. It is one file, since torch's
// headers take half a minute to compile.
#include <ATen/core/Tensor.h>
#include <ATen/cuda/CUDAContext.h>
#include <ATen/cuda/CUDAEvent.h>
#include <ATen/cuda/CUDAGeneratorImpl.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/empty_like.h>
#include <c10/cuda/CUDAGuard.h>
#include <torch/csrc/stable/library.h>
#include <torch/csrc/stable/tensor.h>
#include <torch/library.h>

using at::Tensor;
using Numbers = std::vector<int64_t>;

__constant__ float weights[4];
__device__ int launches = 40;
__managed__ int pair[2] = {7, 0};

__global__ void scale(const float* x, float* y, float factor, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) {
    y[i] = x[i] * factor;
  }
}

__global__ void weigh(float* x) {
  x[threadIdx.x] *= weights[threadIdx.x];
  atomicAdd(&launches, threadIdx.x == 0);
}

__global__ void multiplyPair() {
  pair[1] *= pair[0];
}

__global__ void endless(unsigned* started) {
  while (atomicAdd(started, 2) % 2 == 0) {
  }
}

__global__ void nothing() {}

__global__ void __launch_bounds__(64) bounded() {}

__global__ void poke(float* address) {
  *address = 1;
}

__global__ void multiplyOnTensorCores(float* x) {
  asm volatile(
      "mma.sync.aligned.m16n8k4.row.col.f32.tf32.tf32.f32 {%0,%0,%0,%0}, {%1,%1}, {%1}, "
      "{%0,%0,%0,%0};"
      : "+f"(*x)
      : "r"(0));
}

void scaleOn(cudaStream_t stream, const float* x, float* y, float factor, int n) {
  scale<<<(n + 63) / 64, 64, 0, stream>>>(x, y, factor, n);
}

Tensor doubled(const Tensor& x, bool guards, bool followsStream) {
  TORCH_CHECK(x.is_cuda() && x.device().type() == at::kCUDA && x.type().is_cuda());
  c10::cuda::OptionalCUDAGuard guard;
  if (guards) {
    guard.set_device(x.device());
  }
  Tensor y = at::empty_like(x);
  const cudaStream_t stream = followsStream ? at::cuda::getCurrentCUDAStream().stream() : nullptr;
  scaleOn(stream, x.const_data_ptr<float>(), y.data_ptr<float>(), 2, x.numel());
  C10_CUDA_KERNEL_LAUNCH_CHECK();
  return y;
}

Tensor made(c10::Device device) {
  TORCH_CHECK(device.is_cuda() && c10::Device("cuda").is_cuda() && !c10::Device("cpu").is_cuda());
  const c10::cuda::CUDAGuard guard(device);
  Tensor result = at::empty({4}, at::dtype(at::kByte).device(at::kCUDA));
  TORCH_CHECK(result.device() == device);
  C10_CUDA_CHECK(cudaMemsetAsync(result.data_ptr(), 7, 4, at::cuda::getCurrentCUDAStream()));
  return result;
}

void launchNothing(Numbers grid, Numbers block, int64_t shared, int64_t limit, bool checks) {
  if (limit > 0) {
    C10_CUDA_CHECK(
        cudaFuncSetAttribute(nothing, cudaFuncAttributeMaxDynamicSharedMemorySize, limit));
  }
  nothing<<<dim3(grid[0], grid[1], grid[2]), dim3(block[0], block[1], block[2]), shared>>>();
  cudaFuncSetAttribute(nothing, cudaFuncAttributeMaxDynamicSharedMemorySize, 48 * 1024);
  if (checks) {
    C10_CUDA_KERNEL_LAUNCH_CHECK();
  }
}

std::vector<std::string> launchBounded(int64_t threads) {
  bounded<<<1, threads>>>();
  const cudaError_t peeked = cudaPeekAtLastError();
  const cudaError_t taken = cudaGetLastError();
  return {
      cudaGetErrorName(peeked), cudaGetErrorString(taken), cudaGetErrorName(cudaGetLastError())};
}

void launchElsewhere() {
  nothing<<<1, 1, 0, at::cuda::getStreamFromPool(false, 1)>>>();
  C10_CUDA_KERNEL_LAUNCH_CHECK();
}

/// Takes and returns tensors on the host.
Tensor tripledInRawMemory(const Tensor& x) {
  float* memory = nullptr;
  C10_CUDA_CHECK(cudaMalloc(&memory, x.nbytes()));
  C10_CUDA_CHECK(cudaMemcpy(memory, x.data_ptr(), x.nbytes(), cudaMemcpyHostToDevice));
  cudaStream_t stream = nullptr;
  C10_CUDA_CHECK(cudaStreamCreate(&stream)); // It takes turns with the default stream.
  scaleOn(stream, memory, memory, 3, x.numel());
  Tensor y = at::empty_like(x);
  C10_CUDA_CHECK(cudaMemcpy(y.data_ptr(), memory, x.nbytes(), cudaMemcpyDeviceToHost));
  C10_CUDA_CHECK(cudaStreamDestroy(stream));
  C10_CUDA_CHECK(cudaFree(memory));
  return y;
}

Tensor firstColumns(const Tensor& x, int64_t count) {
  Tensor y = at::empty({x.size(0), count}, x.options());
  const size_t width = count * x.itemsize();
  C10_CUDA_CHECK(cudaMemcpy2DAsync(
      y.data_ptr(), width, x.data_ptr(), x.stride(0) * x.itemsize(), width, x.size(0),
      cudaMemcpyDefault, at::cuda::getCurrentCUDAStream()));
  return y;
}

Numbers misuse() {
  char host[16] = {};
  void* memory = nullptr;
  cudaMalloc(&memory, 8);
  const Numbers errors = {
      cudaMemcpy(memory, host, 8, cudaMemcpyHostToDevice),
      cudaMemcpy(memory, host, 16, cudaMemcpyHostToDevice),
      cudaMemset(host, 0, 8),
      cudaMemcpyToSymbol(weights, host, 16, 4),
      cudaMemcpyToSymbol(host, host, 4),
      cudaSetDevice(99),
      cudaEventQuery(nullptr),
      cudaFree(memory),
      cudaFree(memory),
      cudaMalloc(&memory, size_t{1} << 50)};
  cudaGetLastError();
  return errors;
}

int64_t weighInPlace(Tensor x, std::vector<double> values) {
  const std::vector<float> narrow(values.begin(), values.end());
  C10_CUDA_CHECK(cudaMemcpyToSymbol(weights, narrow.data(), sizeof(weights)));
  weigh<<<1, 4>>>(x.data_ptr<float>());
  int count = 0;
  C10_CUDA_CHECK(cudaMemcpyFromSymbol(&count, launches, sizeof(count)));
  return count;
}

Tensor doubledOnSideStream(const Tensor& x, bool joins) {
  const at::cuda::CUDAStream main = at::cuda::getCurrentCUDAStream();
  const at::cuda::CUDAStream side = at::cuda::getStreamFromPool();
  Tensor y = at::empty_like(x);
  at::cuda::CUDAEvent event;
  event.record(main);
  event.block(side);
  {
    const at::cuda::CUDAStreamGuard guard(side);
    scaleOn(
        at::cuda::getCurrentCUDAStream(), x.data_ptr<float>(), y.data_ptr<float>(), 2, x.numel());
    event.record();
  }
  if (joins) {
    event.block(main);
  }
  return y;
}

double timeNothing() {
  cudaEvent_t start, end;
  C10_CUDA_CHECK(cudaEventCreate(&start));
  C10_CUDA_CHECK(cudaEventCreate(&end));
  C10_CUDA_CHECK(cudaEventRecord(start));
  nothing<<<1, 1>>>();
  C10_CUDA_CHECK(cudaEventRecord(end));
  C10_CUDA_CHECK(cudaEventSynchronize(end));
  float milliseconds = -1;
  C10_CUDA_CHECK(cudaEventElapsedTime(&milliseconds, start, end));
  return milliseconds;
}

std::tuple<std::string, Numbers> describe() {
  const cudaDeviceProp& card = *at::cuda::getCurrentDeviceProperties();
  int blocks = 0;
  C10_CUDA_CHECK(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, nothing, 256, 0));
  const auto shared = static_cast<int64_t>(card.sharedMemPerBlockOptin);
  const auto stream = reinterpret_cast<int64_t>(at::cuda::getCurrentCUDAStream().stream());
  return {card.name, {card.major, card.minor, card.multiProcessorCount, shared, blocks, stream}};
}

Numbers draw(std::optional<at::Generator> given, int64_t words) {
  auto* generator = at::get_generator_or_default<at::CUDAGeneratorImpl>(
      given, at::cuda::detail::getDefaultCUDAGenerator());
  const std::lock_guard<std::mutex> lock(generator->mutex_);
  const at::PhiloxCudaState state = generator->philox_cuda_state(words);
  return {static_cast<int64_t>(state.seed_.val), static_cast<int64_t>(state.offset_.val)};
}

int64_t pokeAndWait(int64_t address) {
  poke<<<1, 1>>>(reinterpret_cast<float*>(address));
  return cudaDeviceSynchronize();
}

Numbers sevenTimesInManagedMemory(int64_t number) {
  pair[1] = number;
  multiplyPair<<<1, 1>>>();
  int copied = 0;
  C10_CUDA_CHECK(cudaMemcpyFromSymbol(&copied, pair, sizeof(int), sizeof(int)));
  C10_CUDA_CHECK(cudaDeviceSynchronize());
  return {pair[1], copied};
}

void runForEver(Tensor started) {
  endless<<<2, 32>>>(static_cast<unsigned*>(started.data_ptr()));
  C10_CUDA_CHECK(cudaDeviceSynchronize());
}

void useTensorCores(Tensor x) {
  multiplyOnTensorCores<<<1, 32>>>(x.data_ptr<float>());
}

void useLibraries(bool isTorchs) {
  if (isTorchs) {
    at::cuda::getCurrentCUDASparseHandle();
  }
  cudaGraph_t graph = nullptr;
  cudaGraphCreate(&graph, 0);
}

/// cuBLAS reads by columns, so the transposed result is b.T @ a.T.
void addProduct(Tensor c, const Tensor& a, const Tensor& bTransposed, double beta) {
  const float one = 1;
  const auto kept = static_cast<float>(beta);
  const int m = a.size(0), k = a.size(1), n = bTransposed.size(0);
  TORCH_CUDABLAS_CHECK(cublasSgemm(
      at::cuda::getCurrentCUDABlasHandle(), CUBLAS_OP_T, CUBLAS_OP_N, n, m, k, &one,
      bTransposed.data_ptr<float>(), k, a.data_ptr<float>(), k, &kept, c.data_ptr<float>(), n));
}

void isCudaInStableAbi(StableIValue* stack, uint64_t /*arguments*/, uint64_t /*results*/) {
  const auto x = torch::stable::detail::to<torch::stable::Tensor>(stack[0]);
  stack[0] = torch::stable::detail::from(x.is_cuda());
}

STABLE_TORCH_LIBRARY_IMPL(host, CUDA, m) {
  m.impl("is_cuda_in_stable_abi", &isCudaInStableAbi);
}

TORCH_LIBRARY(host, m) {
  m.def("doubled(Tensor x, bool guards=True, bool follows_stream=True) -> Tensor");
  m.def("is_cuda_in_stable_abi(Tensor x) -> bool");
  m.def("add_product", addProduct);
  m.def("made", made);
  m.def("launch_nothing", launchNothing);
  m.def("launch_bounded", launchBounded);
  m.def("launch_elsewhere", launchElsewhere);
  m.def("tripled_in_raw_memory", tripledInRawMemory);
  m.def("first_columns", firstColumns);
  m.def("misuse", misuse);
  m.def("weigh_in_place", weighInPlace);
  m.def("doubled_on_side_stream", doubledOnSideStream);
  m.def("time_nothing", timeNothing);
  m.def("describe", describe);
  m.def("draw", draw);
  m.def("poke_and_wait", pokeAndWait);
  m.def("seven_times_in_managed_memory", sevenTimesInManagedMemory);
  m.def("run_for_ever", runForEver);
  m.def("use_tensor_cores", useTensorCores);
  m.def("use_libraries", useLibraries);
}

TORCH_LIBRARY_IMPL(host, CUDA, m) {
  m.impl("doubled", doubled);
}
