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
find_program(CCACHE ccache)
if(CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CCACHE})
endif()

set(OPENREG_PACKAGE_DIR ${PROJECT_SOURCE_DIR}/openreg
    CACHE PATH "Where the extension module and _build.py are written")

find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
include(tools/cmake/Torch.cmake)
set(OPENREG_DRIVER openreg CACHE STRING "The folder of third_party/ that has the driver")
# SIMULATOR ONLY BEGIN
if(NOT OPENREG_DRIVER STREQUAL "openreg")
  message(FATAL_ERROR "Only a backend from `openreg new` can use another driver")
endif()
# SIMULATOR ONLY END
add_subdirectory(third_party/${OPENREG_DRIVER})

file(GLOB_RECURSE sources CONFIGURE_DEPENDS csrc/*.cpp)
list(FILTER sources EXCLUDE REGEX "/csrc/native/kernels/")
# SIMULATOR ONLY BEGIN
list(FILTER sources EXCLUDE REGEX "/csrc/dormant/")
add_subdirectory(csrc/dormant)
# SIMULATOR ONLY END
Python_add_library(_C MODULE WITH_SOABI ${sources})
target_include_directories(_C PRIVATE csrc)
target_compile_options(_C PRIVATE -Wall -Wextra -Wno-missing-field-initializers)
# A small operator makes dozens of calls into torch, and this saves a jump in each.
target_compile_options(_C PRIVATE -fno-plt)
target_link_libraries(_C PRIVATE openreg_driver torch_installed)
# No rpath: `import torch` has loaded its libraries before this module is.
set_target_properties(_C PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${OPENREG_PACKAGE_DIR}
                                    SKIP_BUILD_RPATH ON)

# The sources are far shorter than the headers that they share, so each folder is compiled as one
# file. Names in anonymous namespaces therefore have to be unique within a folder.
set_target_properties(_C PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
foreach(source IN LISTS sources)
  cmake_path(GET source PARENT_PATH folder)
  cmake_path(GET folder FILENAME group)
  set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
endforeach()

# Kineto's headers include one another by bare name.
list(TRANSFORM include_dirs APPEND /kineto OUTPUT_VARIABLE kineto_dirs)
target_include_directories(_C SYSTEM PRIVATE ${kineto_dirs})

set(device_rules ${PROJECT_BINARY_DIR}/generated/DeviceRules.inc)
add_custom_command(
  OUTPUT ${device_rules}
  COMMAND ${CMAKE_COMMAND} -E make_directory ${PROJECT_BINARY_DIR}/generated
  COMMAND ${Python_EXECUTABLE} -m codegen.device_rules ${device_rules}
  DEPENDS tools/codegen/device_rules.py ${torch_init}
  WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
target_sources(_C PRIVATE ${device_rules})
target_include_directories(_C PRIVATE ${PROJECT_BINARY_DIR})

include(tools/cmake/Kernels.cmake OPTIONAL)

file(CONFIGURE OUTPUT ${OPENREG_PACKAGE_DIR}/_build.py
     CONTENT "\"\"\"Written by the build.\"\"\"\n\nTORCH_VERSION = \"${TORCH_VERSION}\"\n")
