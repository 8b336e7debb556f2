add_sources(machine Accesses.cpp BlockHistory.cpp ByteSet.cpp Grid.cpp History.cpp Inspector.cpp
  Launch.cpp Machine.cpp Memory.cpp OnChip.cpp OnChipChecks.cpp Pruning.cpp Races.cpp
  Register.cpp Shortcuts.cpp Specializer.cpp Taints.cpp Watchdog.cpp)
add_sources(parts Bindings.cpp Disassembler.cpp Executable.cpp Libdevice.cpp Printing.cpp
  Verifier.cpp)

# See Note [Instruction sets].
foreach(isa Default Avx2)
  if(TARGET openreg_kernels_${isa})
    target_sources(openreg_kernels_${isa} PRIVATE lanes/Blocks.cpp lanes/Functions.cpp lanes/Tiles.cpp)
  endif()
endforeach()
