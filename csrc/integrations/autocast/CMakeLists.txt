add_sources(_C python Autocast.cpp)
