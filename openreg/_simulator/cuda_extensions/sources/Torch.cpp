// What extensions use of libc10_cuda and libtorch_cuda. See Note [CUDA extensions].
//
// Here, as in an extension, `kCUDA` is openreg's device.
#include <ATen/cuda/CUDAGeneratorImpl.h>
#include <c10/cuda/CUDAGuard.h>

#include <map>
#include <mutex>

#include "Calls.h"

using namespace openreg::cuda_extensions;

namespace {

const c10::impl::DeviceGuardImplInterface& devices() {
  return *c10::impl::getDeviceGuardImpl(c10::kCUDA);
}

c10::Device deviceAt(c10::DeviceIndex index) {
  return index < 0 ? devices().getDevice() : c10::Device(c10::kCUDA, index);
}

} // namespace

namespace c10::cuda {

// Errors

#if TORCH_HAS_ERROR_LOG
CUDAErrorLogCapture::CUDAErrorLogCapture() noexcept = default;

void c10_cuda_check_implementation(
    int32_t error, const char*, const char*, uint32_t, bool, CUDAErrorLogCapture*) {
#else
void c10_cuda_check_implementation(int32_t error, const char*, const char*, uint32_t, bool) {
#endif
  if (error != cudaSuccess) {
    throwError(error);
  }
}

const char* get_cuda_check_suffix() noexcept {
  return "";
}

// Devices

DeviceIndex device_count() noexcept {
  return devices().deviceCount();
}

DeviceIndex device_count_ensure_non_zero() {
  TORCH_CHECK(device_count() > 0, "No CUDA GPUs are available");
  return device_count();
}

DeviceIndex current_device() {
  return devices().getDevice().index();
}

void set_device(DeviceIndex device, bool /*force*/) {
  devices().setDevice(deviceAt(device));
}

void device_synchronize() {
  C10_CUDA_CHECK(cudaDeviceSynchronize());
}

bool hasPrimaryContext(DeviceIndex device) {
  return device >= 0 && device < device_count();
}

cudaError_t GetDeviceCount(int* count) {
  return cudaGetDeviceCount(count);
}

cudaError_t GetDevice(DeviceIndex* device) {
  *device = current_device();
  return cudaSuccess;
}

cudaError_t SetDevice(DeviceIndex device, bool /*force*/) {
  return device == current_device() ? cudaSuccess : cudaSetDevice(device);
}

cudaError_t MaybeSetDevice(DeviceIndex device) {
  return SetDevice(device);
}

DeviceIndex ExchangeDevice(DeviceIndex device) {
  const DeviceIndex previous = current_device();
  C10_CUDA_CHECK(SetDevice(device));
  return previous;
}

DeviceIndex MaybeExchangeDevice(DeviceIndex device) {
  return ExchangeDevice(device);
}

void SetTargetDevice() {}

// Streams

/// As `torch.cuda.Stream.cuda_stream` has it.
cudaStream_t CUDAStream::stream() const {
  if (unwrap() == devices().getDefaultStream(device())) {
    return nullptr;
  }
  return reinterpret_cast<cudaStream_t>(id() << 8 | device_index());
}

bool CUDAStream::query() const {
  return unwrap().query();
}

void CUDAStream::synchronize() const {
  unwrap().synchronize();
}

CUDAStream getDefaultCUDAStream(DeviceIndex device) {
  return CUDAStream(devices().getDefaultStream(deviceAt(device)));
}

CUDAStream getCurrentCUDAStream(DeviceIndex device) {
  return CUDAStream(devices().getStream(deviceAt(device)));
}

void setCurrentCUDAStream(CUDAStream stream) {
  devices().exchangeStream(stream);
}

CUDAStream getStreamFromPool(int priority, DeviceIndex device) {
  return CUDAStream(devices().getNewStream(deviceAt(device), priority));
}

CUDAStream getStreamFromPool(bool isHighPriority, DeviceIndex device) {
  return getStreamFromPool(isHighPriority ? -1 : 0, device);
}

CUDAStream getStreamFromExternal(cudaStream_t stream, DeviceIndex device) {
  const StreamId id = toWord(stream) >> 8;
  return id == 0 ? getDefaultCUDAStream(device)
                 : CUDAStream::unpack3(id, deviceAt(device).index(), kCUDA);
}

std::ostream& operator<<(std::ostream& text, const CUDAStream& stream) {
  return text << stream.unwrap();
}

#if TORCH_HAS_CAPTURE_ID
uint64_t impl::CUDAGuardImpl::getStreamCaptureId(const Stream& stream) const {
  return devices().getStreamCaptureId(stream);
}
#endif

// Memory

namespace CUDACachingAllocator {

CUDAAllocator* get() {
  static CUDAAllocator instance;
  return &instance;
}

DataPtr CUDAAllocator::allocate(size_t size) {
  return GetAllocator(kCUDA)->allocate(size);
}

void CUDAAllocator::copy_data(void* to, const void* from, size_t size) const {
  GetAllocator(kCUDA)->copy_data(to, from, size);
}

void* raw_alloc_with_stream(size_t size, cudaStream_t stream) {
  return openreg::cuda_extensions::get<void*>("allocate_cached", size, stream);
}

void raw_delete(void* pointer) {
  C10_CUDA_CHECK(tell("free_cached", pointer));
}

void recordStream(const DataPtr& data, CUDAStream stream) {
  devices().recordDataPtrOnStream(data, stream);
}

void emptyCache() {
  C10_CUDA_CHECK(tell("empty_cache"));
}

} // namespace CUDACachingAllocator
} // namespace c10::cuda

namespace at {

std::pair<uint64_t, uint64_t> CUDAGeneratorImpl::philox_engine_inputs(uint64_t increment) {
  return reserveDraws(*this, increment);
}

namespace cuda {

const Generator& detail::getDefaultCUDAGenerator(DeviceIndex device) {
  return defaultGeneratorOf(deviceAt(device).index());
}

Generator detail::createCUDAGenerator(DeviceIndex device) {
  return newGeneratorFor(deviceAt(device).index());
}

namespace detail {

/// `CUDA_tensor_apply` asks, and works on a copy if the answer is yes.
bool maybeOverlappingIndices(const TensorBase& tensor) {
  return !tensor.is_non_overlapping_and_dense();
}

} // namespace detail

// <ATen/cuda/CUDAContext.h> declares these, but also includes the headers of cuBLAS and its kin.

cudaDeviceProp* getDeviceProperties(c10::DeviceIndex device) {
  static std::mutex mutex;
  static std::map<c10::DeviceIndex, cudaDeviceProp> known;
  const c10::DeviceIndex index = deviceAt(device).index();
  std::unique_lock lock(mutex);
  if (!known.contains(index)) {
    lock.unlock(); // The call takes Python's lock.
    cudaDeviceProp properties;
    C10_CUDA_CHECK(cudaGetDeviceProperties(&properties, index));
    lock.lock();
    known.emplace(index, properties);
  }
  return &known.at(index);
}

cudaDeviceProp* getCurrentDeviceProperties() {
  return getDeviceProperties(-1);
}

int warp_size() {
  return getCurrentDeviceProperties()->warpSize;
}

c10::Allocator* getCUDADeviceAllocator() {
  return c10::GetAllocator(c10::kCUDA);
}

} // namespace cuda
} // namespace at

// libtorch_cpu has these, and would ask the real driver.
namespace torch::cuda {

c10::DeviceIndex device_count() {
  return c10::cuda::device_count();
}

bool is_available() {
  return device_count() > 0;
}

void synchronize(int64_t device) {
  const c10::DeviceGuard guard(deviceAt(static_cast<c10::DeviceIndex>(device)));
  c10::cuda::device_synchronize();
}

} // namespace torch::cuda
