add_sources(_C simulator Arguments.cpp Captures.cpp FallbackCapture.cpp GeneratorCapture.cpp Graph.cpp Node.cpp
  ResultShapes.cpp)
