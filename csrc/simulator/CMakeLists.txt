# The parts add their own folders.
add_sources(_C aten MissingParts.cpp)
foreach(part sanitizer daemon)
  if(part IN_LIST OPENREG_PARTS)
    string(TOUPPER ${part} name)
    target_compile_definitions(_C PRIVATE OPENREG_HAS_${name})
  endif()
endforeach()
