add_sources(parts Bindings.cpp Coverage.cpp Grid.cpp Inspector.cpp Launch.cpp Libdevice.cpp
  Machine.cpp Memory.cpp Program.cpp Races.cpp Taints.cpp)

# See Note [Instruction sets].
foreach(isa Default Avx2)
  if(TARGET openreg_kernels_${isa})
    target_sources(openreg_kernels_${isa} PRIVATE lanes/Functions.cpp lanes/Runs.cpp)
  endif()
endforeach()
