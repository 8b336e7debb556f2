# What every driver must pass. These tests use only its public header, and need no torch.
#
#   cmake -S test/driver/portable -B build/driver -DOPENREG_DRIVER=minimal_driver
#   cmake --build build/driver && build/driver/portable_tests
cmake_minimum_required(VERSION 3.20)
project(portable_driver_tests LANGUAGES CXX)

set(OPENREG_DRIVER minimal_driver CACHE STRING "The folder of third_party/ that has the driver")
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)

find_package(Threads REQUIRED)
find_package(Catch2 QUIET)
if(NOT Catch2_FOUND)
  message(FATAL_ERROR "Catch2 was not found. Install version 2 or 3, or set CMAKE_PREFIX_PATH.")
endif()
add_subdirectory(../../../third_party/${OPENREG_DRIVER} driver)

add_library(catch_main STATIC Main.cpp)
target_link_libraries(catch_main PUBLIC Catch2::Catch2)
target_compile_definitions(catch_main PUBLIC OPENREG_CATCH_VERSION=${Catch2_VERSION_MAJOR})

# The whole archive, since a weak reference to an optional call would draw nothing from it.
add_library(test_support STATIC Support.cpp)
target_include_directories(test_support PUBLIC .)
target_link_libraries(test_support PUBLIC
  -Wl,--whole-archive openreg_driver -Wl,--no-whole-archive catch_main Threads::Threads)
set_target_properties(catch_main test_support PROPERTIES UNITY_BUILD OFF)

file(GLOB tests CONFIGURE_DEPENDS *Test.cpp)
add_executable(portable_tests ${tests})
target_link_libraries(portable_tests PRIVATE test_support)

enable_testing()
add_test(NAME portable COMMAND portable_tests)
