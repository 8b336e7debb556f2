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
    if(NOT available)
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
      list(FILTER paths INCLUDE REGEX "^csrc/[a-z_/]+$")
      if(wanted)
        list(APPEND OPENREG_PARTS ${name})
        foreach(folder IN LISTS paths)
          add_subdirectory(${folder})
        endforeach()
      endif()
    endif()
  endforeach()
endmacro()

# Adds sources to `target`. They are far shorter than the headers that they share, so each `group`
# is compiled as one file, and names in anonymous namespaces have to be unique within it. Every
# Bindings.cpp is in the group "python", because Python's headers are the slowest.
function(add_sources target group)
  target_sources(${target} PRIVATE ${ARGN})
  set_source_files_properties(${ARGN} TARGET_DIRECTORY ${target} PROPERTIES UNITY_GROUP ${group})
  if(Bindings.cpp IN_LIST ARGN)
    set_source_files_properties(Bindings.cpp TARGET_DIRECTORY _C PROPERTIES UNITY_GROUP python)
  endif()
endfunction()
