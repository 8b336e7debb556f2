# Extensions link to this library, and `import openreg` loads it. Anywhere else the loader cannot
# find it, and prints its soname. The number is the version of Bridge.h and of the calls behind it.
add_package_library(openreg_cuda)
target_sources(openreg_cuda PRIVATE Bridge.cpp)
target_include_directories(openreg_cuda PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(openreg_cuda PRIVATE openreg_backend Python::Module)
set_target_properties(openreg_cuda PROPERTIES NO_SONAME ON CXX_VISIBILITY_PRESET hidden)
target_compile_options(openreg_cuda PRIVATE -O1)
target_link_options(openreg_cuda PRIVATE
  "-Wl,-soname=This extension was built for openreg's simulated GPU. Use openreg run or build it again [interface 1]")
