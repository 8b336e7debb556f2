file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_sources(_C aten ${sources})
