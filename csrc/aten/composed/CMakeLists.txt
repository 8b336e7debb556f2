file(GLOB sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX LstmLayers)
add_sources(parts ${sources})
add_sources(python LstmLayers.cpp)
