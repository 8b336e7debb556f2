file(GLOB tables CONFIGURE_DEPENDS tables/*.yaml)
generate_tables(cuda_rules OUTPUTS CudaRules.inc
                INPUTS ${tables} ${PROJECT_SOURCE_DIR}/openreg/_simulator/cards/cards.json)
file(GLOB families CONFIGURE_DEPENDS families/*.cpp)
add_sources(aten Enforcement.cpp Kernels.cpp Tf32.cpp Tf32Rounding.cpp)
add_sources(parts Bindings.cpp Layouts.cpp Workspaces.cpp)
add_sources(rules CudaRules.cpp ${families})
