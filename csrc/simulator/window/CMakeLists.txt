add_sources(parts Bindings.cpp Faults.cpp IdlePages.cpp Redirect.cpp WindowHandler.cpp)
if(NOT OPENREG_DRIVER STREQUAL "openreg")
  message(FATAL_ERROR "Only the simulated driver has a window. Add -DOPENREG_WITH_WINDOW=OFF.")
endif()
