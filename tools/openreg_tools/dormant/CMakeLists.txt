# The one library that a dormant openreg loads. See Note [Waking by name].
set(OPENREG_TOOLS_DIR ${PROJECT_SOURCE_DIR}/tools/openreg_tools CACHE PATH "That package's folder")
Python_add_library(_device_strings MODULE WITH_SOABI DeviceStrings.cpp)
target_compile_options(_device_strings PRIVATE -Wall -Wextra -Wno-missing-field-initializers)
set_target_properties(_device_strings PROPERTIES LIBRARY_OUTPUT_DIRECTORY
                                                 ${OPENREG_TOOLS_DIR}/dormant)
