add_sources(_C integrations Bindings.cpp Gate.cpp LaunchLog.cpp)
