# The native kernels: their generated wrappers, and their vector code.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_sources(aten ${sources})

set(op_list ${PROJECT_SOURCE_DIR}/csrc/aten/native_ops.yaml)
set(generated ${PROJECT_BINARY_DIR}/generated)
set(op_header ${generated}/native/Operators.h)
# The generator fills as many files as are named here. For a long list, name more, and give them to
# `target_sources` so that they compile in parallel.
set(op_wrappers ${generated}/aten/Wrappers.cpp)
file(GLOB_RECURSE generator CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/tools/codegen/*.py)
file(GLOB_RECURSE definitions CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/csrc/native/*.cpp)
# Installers may keep old timestamps, so an upgrade of torchgen is noticed through this file.
file(CONFIGURE OUTPUT ${generated}/torch_version.txt CONTENT "${TORCH_VERSION}")
add_custom_command(
  OUTPUT ${op_header} ${op_wrappers}
  COMMAND ${Python_EXECUTABLE} -m codegen.kernels ${op_list} ${op_header} ${op_wrappers}
          --kernels ${definitions}
  DEPENDS ${op_list} ../aten/rules/rules.yaml ${definitions} ${generator}
          ${generated}/torch_version.txt
  WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}/tools
  COMMENT "Generating the native operators"
  VERBATIM)
add_custom_target(wrappers DEPENDS ${op_header} ${op_wrappers})
add_dependencies(openreg_backend wrappers)
add_sources(aten ${op_wrappers})
target_include_directories(openreg_backend PUBLIC ${generated})

# Compiles `sources` for one instruction set. See Note [Instruction sets].
#
# An inline function that several instruction sets use is compiled for each, and the linker keeps
# the first copy it meets. Static libraries follow the backend's own objects, in the order of the calls
# below, so going from the narrowest set to the widest keeps a copy that every caller can run.
function(add_kernels isa sources)
  string(TOUPPER ${isa} capability)
  set(target openreg_kernels_${isa})
  add_library(${target} STATIC ${sources})
  # As one file, because parsing at::vec takes longer than compiling most kernels.
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON UNITY_BUILD ON
                                             UNITY_BUILD_BATCH_SIZE 0)
  target_compile_definitions(${target} PRIVATE OPENREG_ISA=${isa} CPU_CAPABILITY=${capability}
                                               CPU_CAPABILITY_${capability})
  target_compile_options(${target} PRIVATE -Wno-psabi)
  # torch's floating-point flags: they decide which products and sums round once, not twice.
  target_compile_options(${target} PRIVATE -O3 -ffp-contract=fast -fno-math-errno
                                           -fno-trapping-math ${ARGN})
  target_link_libraries(${target} PRIVATE openreg_runtime)
  target_link_libraries(openreg_backend PRIVATE ${target})
endfunction()

file(GLOB kernels CONFIGURE_DEPENDS kernels/*.cpp)
if(NOT CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64)$")
  add_kernels(Default "${kernels}") # On AArch64 this is NEON.
else()
  add_kernels(Default "${kernels}" -O1) # Few hosts lack AVX2, and all would wait for -O3.
  target_compile_definitions(openreg_backend PUBLIC OPENREG_HAVE_AVX)
  set(avx2 -mavx2 -mfma -mf16c)
  if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
    list(APPEND avx2 -mno-avx256-split-unaligned-load -mno-avx256-split-unaligned-store)
  endif()
  add_kernels(Avx2 "${kernels}" ${avx2})
endif()
