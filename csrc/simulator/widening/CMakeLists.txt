add_sources(aten Bernoulli.cpp)
add_sources(parts Blocks.cpp Products.cpp Widening.cpp)
