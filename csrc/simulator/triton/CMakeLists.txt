add_sources(aten Coverage.cpp Grid.cpp Inspector.cpp Machine.cpp Memory.cpp Races.cpp Taints.cpp
  Watchdog.cpp)
add_sources(parts Bindings.cpp Launch.cpp Libdevice.cpp Program.cpp)

# See Note [Instruction sets].
foreach(isa Default Avx2)
  if(TARGET openreg_kernels_${isa})
    target_sources(openreg_kernels_${isa} PRIVATE lanes/Functions.cpp lanes/Runs.cpp)
  endif()
endforeach()
