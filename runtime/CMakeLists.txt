# libtilecast. Engines link tilecast_shared; the command, the tests and the Python extension link tilecast_static, which
# also has the device layer.
option(TILECAST_SIMULATOR "Put the simulator in the shared library" ON)
add_subdirectory(sim)

function(add_runtime_library name kind)
  add_library(${name} ${kind} ${ARGN})
  set_target_properties(${name} PROPERTIES POSITION_INDEPENDENT_CODE ON C_VISIBILITY_PRESET hidden)
  target_include_directories(${name} PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
                             PRIVATE ${CMAKE_CURRENT_SOURCE_DIR} src)
  target_link_libraries(${name} PRIVATE m Threads::Threads ${CMAKE_DL_LIBS})
endfunction()

file(GLOB core_sources CONFIGURE_DEPENDS src/*/*.c)
file(GLOB device_sources CONFIGURE_DEPENDS src/device/device*.c)
list(FILTER core_sources EXCLUDE REGEX "/(device[a-z_]*|simulator|no_simulator)\\.c$")
add_runtime_library(tilecast_core OBJECT ${core_sources})
set(simulator src/device/simulator.c $<TARGET_OBJECTS:tilecast_sim>)

add_runtime_library(tilecast_static STATIC $<TARGET_OBJECTS:tilecast_core> ${simulator} ${device_sources})
target_include_directories(tilecast_static PUBLIC ${CMAKE_CURRENT_SOURCE_DIR} src)

if(NOT TILECAST_SIMULATOR)
  set(simulator src/device/no_simulator.c)
endif()
add_runtime_library(tilecast_shared SHARED $<TARGET_OBJECTS:tilecast_core> ${simulator})
add_library(tilecast::tilecast ALIAS tilecast_shared)
# The soname's number changes only if the ABI breaks.
set_target_properties(tilecast_shared PROPERTIES OUTPUT_NAME tilecast EXPORT_NAME tilecast SOVERSION 1
                      VERSION 1.${PROJECT_VERSION_MINOR}.${PROJECT_VERSION_PATCH}
                      LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_link_options(tilecast_shared PRIVATE "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map")
