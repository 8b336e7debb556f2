add_sources(python Autocast.cpp)
