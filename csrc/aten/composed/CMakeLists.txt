file(GLOB sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "Extremes|LstmLayers")
add_sources(parts ${sources})
add_sources(python Extremes.cpp LstmLayers.cpp)
