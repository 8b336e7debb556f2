file(GLOB sources CONFIGURE_DEPENDS *.cpp)
# Not in the group "aten", which has the weak definition that CudaDtypes.cpp replaces.
add_sources(_C parts ${sources})
