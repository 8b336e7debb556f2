file(GLOB sources CONFIGURE_DEPENDS *.cpp fallback/*.cpp rules/*.cpp ../native/minimal/*.cpp)
add_sources(_C aten ${sources})

set(tables ${PROJECT_BINARY_DIR}/generated/Rules.inc)
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/generated)
add_custom_command(
  OUTPUT ${tables}
  COMMAND ${Python_EXECUTABLE} -m codegen.rules ${tables}
  DEPENDS rules/rules.yaml ${PROJECT_SOURCE_DIR}/tools/codegen/rules.py ${torch_init}
  WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}/tools)
add_custom_target(rules DEPENDS ${tables})
add_dependencies(_C rules)
