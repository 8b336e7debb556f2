add_sources(parts Bindings.cpp DryFallback.cpp DryRun.cpp Flow.cpp Guesses.cpp HostWeights.cpp
  Journal.cpp Modules.cpp Replay.cpp Shapes.cpp Shortages.cpp Sparse.cpp Usage.cpp Values.cpp)

# Every process of a dry run loads it, so it links to nothing but the C library.
add_library(openreg_holes MODULE Holes.cpp)
target_compile_options(openreg_holes PRIVATE -Wall -Wextra -fno-exceptions -fno-threadsafe-statics)
target_link_options(openreg_holes PRIVATE LINKER:--as-needed)
target_link_libraries(openreg_holes PRIVATE ${CMAKE_DL_LIBS})
set_target_properties(openreg_holes PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${OPENREG_PACKAGE_DIR}/lib)
