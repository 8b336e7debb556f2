add_sources(parts Bindings.cpp Sharing.cpp)
