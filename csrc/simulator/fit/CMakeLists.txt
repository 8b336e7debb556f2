add_sources(parts Bindings.cpp DryRun.cpp Ledger.cpp Shapes.cpp Values.cpp)
