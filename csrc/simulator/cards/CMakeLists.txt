add_sources(aten Distributions.cpp Dropout.cpp Engine.cpp Tf32.cpp)
add_sources(parts Bindings.cpp Card.cpp CardHandler.cpp Samplers.cpp Selection.cpp Temporaries.cpp
  Workspaces.cpp)
if(NOT OPENREG_DRIVER STREQUAL "openreg")
  message(FATAL_ERROR "Only the simulated driver can pose as a card. Add -DOPENREG_WITH_CARDS=OFF.")
endif()
