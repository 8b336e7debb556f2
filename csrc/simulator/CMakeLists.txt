# The parts add their own folders.
add_sources(aten Bindings.cpp CallSite.cpp MetaCall.cpp MissingParts.cpp)
foreach(part sanitizer daemon)
  if(part IN_LIST OPENREG_PARTS)
    string(TOUPPER ${part} name)
    target_compile_definitions(openreg_backend PRIVATE OPENREG_HAS_${name})
  endif()
endforeach()
