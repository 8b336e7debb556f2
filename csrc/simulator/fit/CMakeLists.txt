add_sources(_C parts Bindings.cpp DryRun.cpp Ledger.cpp Shapes.cpp Values.cpp)
