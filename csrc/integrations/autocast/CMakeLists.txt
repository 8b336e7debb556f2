add_sources(_C autocast Autocast.cpp)
