cmake_minimum_required(VERSION 3.24)
project(openreg LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

# Keeps the build's location out of error messages, so that checkouts can share a compiler cache.
add_compile_options(-fmacro-prefix-map=${PROJECT_SOURCE_DIR}/=)
# GCC would spend a tenth of its time collecting garbage while it reads torch's headers.
add_compile_options($<$<CXX_COMPILER_ID:GNU>:--param=ggc-min-heapsize=1048576>)
find_program(CCACHE ccache)
if(CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CCACHE})
endif()
# `_C` takes longest, yet Ninja would start it last. Holding the rest to a pool leaves it a slot.
cmake_host_system_information(RESULT cores QUERY NUMBER_OF_LOGICAL_CORES)
set(CMAKE_JOB_POOLS libraries=${cores})
set(CMAKE_JOB_POOL_COMPILE libraries)

set(OPENREG_PACKAGE_DIR ${PROJECT_SOURCE_DIR}/openreg CACHE PATH "Where the libraries are written")
set(driver minimal_driver)
if(EXISTS ${PROJECT_SOURCE_DIR}/third_party/openreg/CMakeLists.txt)
  set(driver openreg)
endif()
set(OPENREG_DRIVER ${driver} CACHE STRING "The folder of third_party/ that has the driver")

find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
include(tools/cmake/Torch.cmake)
include(tools/cmake/Parts.cmake)

# The core, from the bottom up.
add_subdirectory(third_party/${OPENREG_DRIVER})
add_subdirectory(csrc/runtime)
add_subdirectory(csrc/aten)
add_subdirectory(csrc/python)
add_parts()
foreach(folder csrc/simulator tools/openreg_tools/dormant) # A vendor's backend has neither.
  if(EXISTS ${PROJECT_SOURCE_DIR}/${folder}/CMakeLists.txt)
    add_subdirectory(${folder})
  endif()
endforeach()

# These groups are the slowest to compile, and run least. A part's hot paths go in the group "aten".
set_property(SOURCE ${PROJECT_BINARY_DIR}/csrc/python/CMakeFiles/_C.dir/Unity/unity_python_cxx.cxx
  ${PROJECT_BINARY_DIR}/csrc/aten/CMakeFiles/openreg_backend.dir/Unity/unity_parts_cxx.cxx
  TARGET_DIRECTORY _C openreg_backend PROPERTY COMPILE_OPTIONS -O1)

list(TRANSFORM OPENREG_PARTS REPLACE ".+" "\"\\0\", " OUTPUT_VARIABLE parts)
string(CONCAT parts ${parts})
file(CONFIGURE OUTPUT ${OPENREG_PACKAGE_DIR}/_build.py CONTENT [["""Written by the build."""

TORCH_VERSION = "@TORCH_VERSION@"
PARTS: tuple[str, ...] = (@parts@)
]])
