# Tests of the driver's contract. They use only its public header, and need no torch.
cmake_minimum_required(VERSION 3.20)
project(openreg_driver_tests LANGUAGES CXX)

set(OPENREG_SANITIZER "" CACHE STRING "Sanitizer to build with: thread, address, or empty")
if(NOT OPENREG_SANITIZER MATCHES "^(thread|address|)$")
  message(FATAL_ERROR "OPENREG_SANITIZER is '${OPENREG_SANITIZER}'; use thread, address or nothing")
endif()

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)

find_package(Threads REQUIRED)
find_package(Catch2 QUIET)
if(NOT Catch2_FOUND)
  message(FATAL_ERROR
    "Catch2 was not found. Run tools/install-catch2.sh PREFIX, then test/driver/run.sh PREFIX.")
endif()

# Defined before the options below, so that all builds share one cached object. It must be
# linked last, or its copies of standard templates would replace the instrumented ones.
add_library(catch_main STATIC Main.cpp)
target_link_libraries(catch_main PUBLIC Catch2::Catch2)
target_compile_definitions(catch_main PUBLIC OPENREG_CATCH_VERSION=${Catch2_VERSION_MAJOR})

add_compile_options(-Wall -Wextra -Wconversion -Wshadow -Werror)
if(OPENREG_SANITIZER)
  set(sanitize -fsanitize=${OPENREG_SANITIZER})
  if(OPENREG_SANITIZER STREQUAL "address")
    list(APPEND sanitize -fsanitize=undefined -fno-sanitize-recover=undefined)
  endif()
  add_compile_options(${sanitize} -g1)
  add_link_options(${sanitize})
  add_compile_definitions(OPENREG_SANITIZED)
endif()

add_subdirectory(../../third_party/openreg driver)
if(NOT OPENREG_SANITIZER)
  # Optimize only what the benchmark times, so that the rest stays quick to build.
  target_compile_options(openreg_driver PRIVATE -O2)
  set_source_files_properties(HotPathTest.cpp PROPERTIES COMPILE_OPTIONS -O2)
endif()

add_executable(driver_tests
  CopyTest.cpp
  DeviceTest.cpp
  EventTest.cpp
  HotPathTest.cpp
  KernelTest.cpp
  MemoryTest.cpp
  ProcessTest.cpp
  SharingTest.cpp
  StreamTest.cpp
  StressTest.cpp
  Support.cpp
)
target_link_libraries(driver_tests PRIVATE openreg_driver catch_main Threads::Threads)

enable_testing()
add_test(NAME driver COMMAND driver_tests)
