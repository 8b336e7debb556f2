add_sources(parts Bindings.cpp Checker.cpp History.cpp Inspection.cpp MemoryChecks.cpp
  OpTraits.cpp Operand.cpp PinnedGuards.cpp Poison.cpp Region.cpp Report.cpp Sanitizer.cpp
  Shadow.cpp WrittenBytes.cpp)
