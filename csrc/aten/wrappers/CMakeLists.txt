file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_sources(aten ${sources})
