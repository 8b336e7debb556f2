# The driver and the runtime, as a shared library that the operators and any extension link to.
add_package_library(openreg_runtime)
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_sources(runtime ${sources})
target_include_directories(openreg_runtime PUBLIC ${PROJECT_SOURCE_DIR}/csrc
                           $<TARGET_PROPERTY:openreg_driver,INTERFACE_INCLUDE_DIRECTORIES>)
target_link_libraries(openreg_runtime PRIVATE $<LINK_LIBRARY:WHOLE_ARCHIVE,openreg_driver>
                      PUBLIC torch_installed)
set(OPENREG_WARNINGS -Wall -Wextra -Wno-missing-field-initializers CACHE STRING "Compiler flags")
target_compile_options(openreg_runtime PUBLIC ${OPENREG_WARNINGS})
