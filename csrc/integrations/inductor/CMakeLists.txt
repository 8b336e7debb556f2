add_sources(parts Bindings.cpp CompiledKernel.cpp)
if(TORCH_VERSION VERSION_GREATER_EQUAL 2.16) # Until then, AOTInductor knew only torch's own devices.
  add_sources(parts Runner.cpp Shims.cpp)
endif()
configure_file(openreg_inductor.h ${OPENREG_PACKAGE_DIR}/include/openreg_inductor.h COPYONLY)
