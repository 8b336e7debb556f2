generate_tables(cards OUTPUTS Features.h Cards.inc
                INPUTS ${PROJECT_SOURCE_DIR}/openreg/_simulator/cards/cards.json)
add_sources(aten Distributions.cpp Dropout.cpp Engine.cpp)
add_sources(parts Bindings.cpp Card.cpp ProfileSource.cpp Samplers.cpp Selection.cpp)
if(NOT OPENREG_DRIVER STREQUAL "openreg")
  message(FATAL_ERROR "Only the simulated driver can pose as a card. Add -DOPENREG_WITH_CARDS=OFF.")
endif()
