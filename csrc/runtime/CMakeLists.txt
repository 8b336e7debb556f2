# The driver and the runtime, as a shared library that `_C` and any extension link to.
add_library(openreg_runtime SHARED)
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_sources(openreg_runtime runtime ${sources})
target_include_directories(openreg_runtime PUBLIC ${PROJECT_SOURCE_DIR}/csrc
                           $<TARGET_PROPERTY:openreg_driver,INTERFACE_INCLUDE_DIRECTORIES>)
target_link_libraries(openreg_runtime PRIVATE $<LINK_LIBRARY:WHOLE_ARCHIVE,openreg_driver>
                      PUBLIC torch_installed)
set(OPENREG_WARNINGS -Wall -Wextra -Wno-missing-field-initializers CACHE STRING "Compiler flags")
# A small operator makes dozens of calls across libraries, and these save a jump in each.
target_compile_options(openreg_runtime PRIVATE -fno-semantic-interposition
                       PUBLIC -fno-plt ${OPENREG_WARNINGS})
target_link_options(openreg_runtime PRIVATE LINKER:-Bsymbolic-functions)
# No rpath: `import torch` has loaded its libraries before this one is.
set_target_properties(openreg_runtime PROPERTIES
  CXX_VISIBILITY_PRESET default SKIP_BUILD_RPATH ON UNITY_BUILD ON UNITY_BUILD_MODE GROUP
  LIBRARY_OUTPUT_DIRECTORY ${OPENREG_PACKAGE_DIR}/lib)
