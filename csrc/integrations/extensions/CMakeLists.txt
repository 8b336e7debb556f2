add_sources(runtime Launch.cpp)

# Installs a header into the package, as `name`.
function(install_header source name)
  set(copy ${OPENREG_PACKAGE_DIR}/include/${name})
  add_custom_command(OUTPUT ${copy} COMMAND ${CMAKE_COMMAND} -E copy ${source} ${copy}
                     DEPENDS ${source} COMMENT "")
  target_sources(headers PRIVATE ${copy})
endfunction()

add_custom_target(headers ALL)
install_header(${CMAKE_CURRENT_SOURCE_DIR}/openreg_launch.h openreg_launch.h)
install_header(${PROJECT_SOURCE_DIR}/third_party/openreg/include/openreg.h openreg.h)
set(csrc ${PROJECT_SOURCE_DIR}/csrc)
file(GLOB_RECURSE names CONFIGURE_DEPENDS RELATIVE ${csrc} ${csrc}/runtime/*.h)
foreach(name IN LISTS names)
  install_header(${csrc}/${name} ${name})
endforeach()
