add_sources(python Kernels.cpp Log.cpp PythonCall.cpp)
