add_sources(_C simulator Arguments.cpp Captures.cpp FallbackCapture.cpp Graph.cpp Node.cpp
  ResultShapes.cpp)
