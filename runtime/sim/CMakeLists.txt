# The simulator, as objects that libtilecast takes in. Include it as "sim/sim.h".
file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(tilecast_sim OBJECT ${sources})
set_target_properties(tilecast_sim PROPERTIES POSITION_INDEPENDENT_CODE ON C_VISIBILITY_PRESET hidden)
target_include_directories(tilecast_sim PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/..>)
target_link_libraries(tilecast_sim PUBLIC m)

# Every kernel test runs on it, so it is optimised in all build types. Results must not depend on the host compiler's
# choice to contract. Registers are read at several widths, which rules out strict aliasing.
target_compile_options(tilecast_sim PRIVATE -O2 -ftree-vectorize -ffp-contract=off -fno-math-errno -fno-trapping-math
                                            -fno-strict-aliasing)
