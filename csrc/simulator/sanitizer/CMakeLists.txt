add_sources(aten Poison.cpp Region.cpp Shadow.cpp WrittenBytes.cpp)
add_sources(parts Bindings.cpp Checker.cpp Findings.cpp History.cpp Ignoring.cpp Inspection.cpp MemoryChecks.cpp
  OpTraits.cpp Operand.cpp PinnedGuards.cpp Report.cpp Sanitizer.cpp)
