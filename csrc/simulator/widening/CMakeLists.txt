add_sources(_C parts Blocks.cpp Products.cpp Widening.cpp)
