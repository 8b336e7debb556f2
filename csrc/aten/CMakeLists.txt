# The operators, and whatever of the parts needs no Python. A C++ program links to it.
add_package_library(openreg_backend)
target_link_libraries(openreg_backend PUBLIC openreg_runtime)
target_include_directories(openreg_backend PUBLIC ${PROJECT_BINARY_DIR})
file(GLOB sources CONFIGURE_DEPENDS *.cpp fallback/*.cpp rules/*.cpp ../native/minimal/*.cpp)
add_sources(aten ${sources})

generate_tables(rules OUTPUTS Rules.inc Adapters.inc INPUTS rules/rules.yaml rules/dtypes.yaml)
