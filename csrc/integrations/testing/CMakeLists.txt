add_sources(_C parts Bindings.cpp Gate.cpp LaunchLog.cpp)
