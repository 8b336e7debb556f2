add_sources(parts Bindings.cpp)
