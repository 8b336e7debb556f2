# The extension module. Each part adds its bindings to it.
Python_add_library(_C MODULE WITH_SOABI)
add_sources(python Module.cpp)
target_link_libraries(_C PRIVATE openreg_backend torch_python)
set_target_properties(_C PROPERTIES
  BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH $ORIGIN/lib UNITY_BUILD ON UNITY_BUILD_MODE GROUP
  LIBRARY_OUTPUT_DIRECTORY ${OPENREG_PACKAGE_DIR} JOB_POOL_COMPILE "")
