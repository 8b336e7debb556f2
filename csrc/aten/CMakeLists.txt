# The operators, and whatever of the parts needs no Python. A C++ program links to it.
add_package_library(openreg_backend)
target_link_libraries(openreg_backend PUBLIC openreg_runtime)
target_include_directories(openreg_backend PUBLIC ${PROJECT_BINARY_DIR})
file(GLOB sources CONFIGURE_DEPENDS *.cpp fallback/*.cpp rules/*.cpp ../native/minimal/*.cpp)
add_sources(aten ${sources})

set(tables ${PROJECT_BINARY_DIR}/generated/Rules.inc)
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/generated)
add_custom_command(
  OUTPUT ${tables}
  COMMAND ${Python_EXECUTABLE} -m codegen.rules ${tables}
  DEPENDS rules/rules.yaml ${PROJECT_SOURCE_DIR}/tools/codegen/rules.py ${torch_init}
  WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}/tools)
add_custom_target(rules DEPENDS ${tables})
add_dependencies(openreg_backend rules)
