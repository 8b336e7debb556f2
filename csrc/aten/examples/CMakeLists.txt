file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_sources(python ${sources}) # A custom derivative needs that group's headers.
