add_sources(aten Checker.cpp History.cpp OpTraits.cpp Operand.cpp Poison.cpp Region.cpp Sanitizer.cpp
  Shadow.cpp WrittenBytes.cpp)
add_sources(parts Bindings.cpp Findings.cpp Ignoring.cpp Inspection.cpp MemoryChecks.cpp
  PinnedGuards.cpp Report.cpp)
