file(GLOB sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX LstmLayers)
# Not in the group "aten", which has the weak definition that CudaDtypes.cpp replaces.
add_sources(parts ${sources})
add_sources(python LstmLayers.cpp)
