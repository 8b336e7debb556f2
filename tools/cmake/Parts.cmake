# The optional parts of tools/parts.json. OPENREG_WITH_<NAME>=OFF, or deleting its folder, leaves a
# part out, and with it those that need it.
option(OPENREG_WITH_ALL "The default for each optional part" ON)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS tools/parts.json)
file(READ ${PROJECT_SOURCE_DIR}/tools/parts.json table)

# Sets `out` to one of a part's lists, or to NOTFOUND if it has no such key.
function(read_part out name key)
  string(JSON array ERROR_VARIABLE missing GET "${table}" ${name} ${key})
  string(REGEX MATCHALL "[A-Za-z0-9_./]+" items "${array}")
  set(${out} "${items}" PARENT_SCOPE)
endfunction()

function(is_wanted out name)
  string(TOUPPER OPENREG_WITH_${name} switch)
  option(${switch} "Build the part ${name}" ${OPENREG_WITH_ALL})
  read_part(paths ${name} paths)
  read_part(needs ${name} needs)
  list(GET paths 0 first)
  set(wanted ${${switch}})
  foreach(need IN LISTS needs)
    is_wanted(available ${need})
    if(wanted AND NOT available)
      message(STATUS "Leaving out ${name}, which needs ${need}")
      set(wanted OFF)
    endif()
  endforeach()
  if(NOT EXISTS ${PROJECT_SOURCE_DIR}/${first})
    set(wanted OFF)
  endif()
  set(${out} ${wanted} PARENT_SCOPE)
endfunction()

# Adds the folders of the parts that are wanted, and lists those parts in OPENREG_PARTS. Only an entry
# with `needs` is a part.
macro(add_parts)
  string(JSON count LENGTH "${table}")
  foreach(number RANGE 1 ${count})
    math(EXPR index "${number} - 1")
    string(JSON name MEMBER "${table}" ${index})
    string(JSON unused ERROR_VARIABLE has_no_switch GET "${table}" ${name} needs)
    if(NOT has_no_switch)
      is_wanted(wanted ${name})
      read_part(paths ${name} paths)
      list(FILTER paths INCLUDE REGEX "^csrc/[^.]+$")
      if(wanted)
        list(APPEND OPENREG_PARTS ${name})
        foreach(folder IN LISTS paths)
          add_subdirectory(${folder})
        endforeach()
      endif()
    endif()
  endforeach()
endmacro()

# Adds sources to a `group`, which is compiled as one file, since they are far shorter than the headers
# that they share. So names in anonymous namespaces have to be unique within it. The group "python",
# with every Bindings.cpp, makes `_C`, and has the slowest headers: Python's and <ATen/ATen.h>.
function(add_sources group)
  foreach(source IN LISTS ARGN)
    set(own ${group})
    if(source STREQUAL Bindings.cpp)
      set(own python)
    endif()
    set(target openreg_backend)
    if(own STREQUAL runtime)
      set(target openreg_runtime)
    elseif(own STREQUAL python)
      set(target _C)
    endif()
    target_sources(${target} PRIVATE ${source})
    set_property(SOURCE ${source} TARGET_DIRECTORY ${target} PROPERTY UNITY_GROUP ${own})
  endforeach()
endfunction()

# A shared library of the package. It has no rpath to torch's libraries, which are loaded before it.
function(add_package_library target)
  add_library(${target} SHARED)
  # A small operator makes dozens of calls across libraries, and these save a jump in each.
  target_compile_options(${target} PRIVATE -fno-semantic-interposition PUBLIC -fno-plt)
  target_link_options(${target} PRIVATE LINKER:-Bsymbolic-functions)
  set_target_properties(${target} PROPERTIES
    CXX_VISIBILITY_PRESET default BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH $ORIGIN
    UNITY_BUILD ON UNITY_BUILD_MODE GROUP LIBRARY_OUTPUT_DIRECTORY ${OPENREG_PACKAGE_DIR}/lib)
endfunction()

# Runs `python -m codegen.<module> FOLDER`, which turns INPUTS into the files generated/<OUTPUTS>.
function(generate_tables module)
  cmake_parse_arguments(PARSE_ARGV 1 tables "" "" "OUTPUTS;INPUTS")
  set(folder ${PROJECT_BINARY_DIR}/generated)
  file(MAKE_DIRECTORY ${folder})
  list(TRANSFORM tables_OUTPUTS PREPEND ${folder}/)
  file(GLOB generators ${PROJECT_SOURCE_DIR}/tools/codegen/*.py)
  add_custom_command(
    OUTPUT ${tables_OUTPUTS}
    COMMAND ${Python_EXECUTABLE} -m codegen.${module} ${folder}
    DEPENDS ${tables_INPUTS} ${generators} ${torch_init}
    WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}/tools)
  add_custom_target(${module} DEPENDS ${tables_OUTPUTS})
  add_dependencies(openreg_backend ${module})
endfunction()
