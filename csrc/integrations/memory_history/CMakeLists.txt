add_sources(parts Bindings.cpp History.cpp)
