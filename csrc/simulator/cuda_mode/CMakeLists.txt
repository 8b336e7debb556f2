add_sources(_C python Bindings.cpp Builtins.cpp Dispatch.cpp)
