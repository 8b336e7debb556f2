file(GLOB tables CONFIGURE_DEPENDS tables/*.yaml)
generate_tables(cuda_rules OUTPUTS CudaRules.inc
                INPUTS ${tables} ${PROJECT_SOURCE_DIR}/openreg/_simulator/cards/cards.json)
add_sources(aten Enforcement.cpp Tf32.cpp)
add_sources(parts Bindings.cpp CudaRules.cpp Layouts.cpp Temporaries.cpp Workspaces.cpp)
