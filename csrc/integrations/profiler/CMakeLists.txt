add_sources(parts EventTimer.cpp Kineto.cpp Tracer.cpp)
# Kineto's headers include one another by bare name.
list(TRANSFORM include_dirs APPEND /kineto OUTPUT_VARIABLE kineto_dirs)
target_include_directories(openreg_backend SYSTEM PRIVATE ${kineto_dirs})
