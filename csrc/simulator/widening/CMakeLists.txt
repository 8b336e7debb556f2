add_sources(_C parts Bernoulli.cpp Blocks.cpp Products.cpp Widening.cpp)
