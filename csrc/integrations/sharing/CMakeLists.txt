add_sources(_C parts Bindings.cpp Sharing.cpp)
