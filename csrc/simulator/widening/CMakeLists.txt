add_sources(parts Bernoulli.cpp Blocks.cpp Products.cpp Widening.cpp)
