add_sources(python Bindings.cpp)
