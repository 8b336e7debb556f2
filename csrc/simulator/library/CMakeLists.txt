add_sources(_C python Kernels.cpp Log.cpp PythonCall.cpp)
