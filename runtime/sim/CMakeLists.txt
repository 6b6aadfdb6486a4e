# The simulator, as objects that libtilecast takes in. Include it as "sim/sim.h".
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
add_library(tilecast_sim OBJECT ${sources})
set_target_properties(tilecast_sim PROPERTIES POSITION_INDEPENDENT_CODE ON C_VISIBILITY_PRESET hidden)
target_include_directories(tilecast_sim PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/..>
                                              $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/../include>)
target_link_libraries(tilecast_sim PUBLIC m)

# Every kernel test runs on it, so it is optimised in all build types. Results must not depend on the host compiler's
# choice to contract. Registers are read at several widths, which rules out strict aliasing.
target_compile_options(tilecast_sim PRIVATE -O3 -ffp-contract=off -fno-math-errno -fno-trapping-math
                                            -fno-strict-aliasing)

# Eight lanes to a host instruction make it several times faster. module.c refuses a processor without them.
include(CheckCSourceRuns)
if(NOT CMAKE_CROSSCOMPILING)
  check_c_source_runs("int main(void) { return !(__builtin_cpu_supports(\"avx2\") && __builtin_cpu_supports(\"fma\")
                                                 && __builtin_cpu_supports(\"bmi2\")); }" TILECAST_SIM_AVX2)
endif()
if(TILECAST_SIM_AVX2)
  list(FILTER sources EXCLUDE REGEX "/(module|pool)\\.c$")
  set_source_files_properties(${sources} PROPERTIES COMPILE_OPTIONS "-mavx2;-mfma;-mbmi;-mbmi2")
  target_compile_definitions(tilecast_sim PRIVATE SIM_NEEDS_AVX2)
endif()
