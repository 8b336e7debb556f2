add_sources(parts Bindings.cpp Gate.cpp LaunchLog.cpp)
