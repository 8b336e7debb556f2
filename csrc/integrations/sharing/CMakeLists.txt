add_sources(_C integrations Bindings.cpp Sharing.cpp)
