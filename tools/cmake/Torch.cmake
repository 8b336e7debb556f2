# Defines TORCH_VERSION and the target `torch_installed`, for the torch that Python imports.
#
# find_package(Torch) would demand a CUDA toolkit whenever torch is a CUDA build, so ask torch
# for its paths instead. They differ between wheels and conda.
execute_process(
  COMMAND ${CMAKE_COMMAND} -E env TORCH_DEVICE_BACKEND_AUTOLOAD=0 ${Python_EXECUTABLE} -c [[
import torch
from torch.utils.cpp_extension import include_paths, library_paths
print(torch.__version__, "|".join(include_paths()), "|".join(library_paths()),
      int(torch.compiled_with_cxx11_abi()), int(torch.backends.openmp.is_available()),
      torch.__file__, sep=";", end="")
]]
  OUTPUT_VARIABLE facts
  ERROR_VARIABLE complaint
  RESULT_VARIABLE failed)
if(failed)
  message(FATAL_ERROR "${Python_EXECUTABLE} cannot import torch:\n${complaint}")
endif()
list(POP_FRONT facts TORCH_VERSION include_dirs library_dirs cxx11_abi has_openmp torch_init)
string(REPLACE "|" ";" include_dirs "${include_dirs}")
string(REPLACE "|" ";" library_dirs "${library_dirs}")
if(TORCH_VERSION VERSION_LESS 2.13)
  message(FATAL_ERROR "openreg needs torch 2.13 or newer, but found ${TORCH_VERSION}")
endif()
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${torch_init})

add_library(torch_installed INTERFACE)
target_include_directories(torch_installed SYSTEM INTERFACE ${include_dirs})
target_link_directories(torch_installed INTERFACE ${library_dirs})
target_link_libraries(torch_installed INTERFACE c10 torch_cpu)
# Operator headers declare one operator each, and the version makes an upgrade rebuild everything:
# installers may keep the headers' old timestamps.
target_compile_definitions(
  torch_installed INTERFACE _GLIBCXX_USE_CXX11_ABI=${cxx11_abi} AT_PER_OPERATOR_HEADERS
                            OPENREG_TORCH_VERSION="${TORCH_VERSION}")
# at::parallel_for is inline, and silently serial without this flag. It is not passed to the
# linker, so that the module shares torch's OpenMP runtime instead of loading a second one.
if(has_openmp)
  target_compile_options(torch_installed INTERFACE -fopenmp)
endif()
