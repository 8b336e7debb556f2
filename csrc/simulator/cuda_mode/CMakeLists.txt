add_sources(python Bindings.cpp Builtins.cpp Cudnn.cpp Dispatch.cpp Nccl.cpp OomObservers.cpp
  Runtime.cpp attention/FlashBindings.cpp)
add_sources(aten attention/Choice.cpp attention/CudnnAttention.cpp attention/Efficient.cpp
  attention/Flash.cpp attention/HostKernels.cpp attention/Problem.cpp attention/Sequences.cpp)
add_sources(parts CudaKernels.cpp DeviceAsserts.cpp UsageBoard.cpp Visibility.cpp)
