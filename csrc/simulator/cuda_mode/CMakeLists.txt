add_sources(_C python Bindings.cpp Builtins.cpp Dispatch.cpp Nccl.cpp Runtime.cpp)
add_sources(_C cuda_mode Attention.cpp CudaHandler.cpp Cudnn.cpp DeviceAsserts.cpp)
