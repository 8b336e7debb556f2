file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_sources(_C python ${sources}) # A custom derivative needs that group's headers.
