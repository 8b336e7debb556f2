add_sources(_C integrations Bindings.cpp History.cpp)
