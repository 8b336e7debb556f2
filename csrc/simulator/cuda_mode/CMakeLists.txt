add_sources(_C python Bindings.cpp Builtins.cpp Cudnn.cpp Dispatch.cpp Nccl.cpp OomObservers.cpp
  Runtime.cpp)
add_sources(_C parts Attention.cpp CudaHandler.cpp DeviceAsserts.cpp)
