add_sources(parts Arguments.cpp Bindings.cpp Captures.cpp FallbackCapture.cpp
  GeneratorStates.cpp Graph.cpp Node.cpp ResultShapes.cpp)
