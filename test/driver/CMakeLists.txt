# Both halves of the driver's tests, on the simulated driver. `portable/` also builds alone.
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

# Defined before the options below, as a device binary is built apart from its program.
add_library(test_module MODULE simulated/Module.cpp)
target_include_directories(test_module PRIVATE ../../third_party/openreg/include)

add_compile_options(-Wall -Wextra -Wconversion -Wshadow -Werror)
if(OPENREG_SANITIZER)
  set(sanitize -fsanitize=${OPENREG_SANITIZER})
  if(OPENREG_SANITIZER STREQUAL "address")
    list(APPEND sanitize -fsanitize=undefined -fno-sanitize-recover=undefined)
  endif()
  add_compile_options(${sanitize} -g1)
  add_link_options(${sanitize})
endif()

enable_testing()
set(OPENREG_DRIVER openreg CACHE INTERNAL "")
add_subdirectory(portable)
# Without those options, all builds share one cached object. It is linked last, or its copies of
# standard templates would replace the instrumented ones.
set_target_properties(catch_main PROPERTIES COMPILE_OPTIONS "")

file(GLOB tests CONFIGURE_DEPENDS simulated/*Test.cpp)
add_executable(simulated_tests ${tests})
target_link_libraries(simulated_tests PRIVATE test_support)
target_compile_definitions(simulated_tests PRIVATE OPENREG_TEST_MODULE="$<TARGET_FILE:test_module>")
add_dependencies(simulated_tests test_module)
add_test(NAME simulated COMMAND simulated_tests)

if(OPENREG_SANITIZER)
  target_compile_definitions(simulated_tests PRIVATE OPENREG_SANITIZED)
else()
  # Optimize only what the benchmark times, so that the rest stays quick to build.
  target_compile_options(openreg_driver PRIVATE -O2)
  set_source_files_properties(simulated/HotPathTest.cpp PROPERTIES COMPILE_OPTIONS -O2)
endif()
