add_sources(python Bindings.cpp Builtins.cpp Cudnn.cpp Dispatch.cpp Nccl.cpp OomObservers.cpp
  Runtime.cpp)
add_sources(parts Attention.cpp CudaKernels.cpp DeviceAsserts.cpp Visibility.cpp)
