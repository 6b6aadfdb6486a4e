# The Python package. The wheel is the install component `python`; `python/` in the build folder holds the same tree
# as links, for use with PYTHONPATH.
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)

set(package ${PROJECT_BINARY_DIR}/python/tilecast)
file(GLOB sources CONFIGURE_DEPENDS native/*.c)
add_library(tilecast_python MODULE ${sources})
target_include_directories(tilecast_python SYSTEM PRIVATE ${Python_INCLUDE_DIRS})
target_link_libraries(tilecast_python PRIVATE tilecast_static ${CMAKE_DL_LIBS})
# Another copy of the runtime in the same process must not be mixed with this one.
target_link_options(tilecast_python PRIVATE -Wl,--exclude-libs,ALL -Wl,--gc-sections)
set_target_properties(tilecast_python PROPERTIES OUTPUT_NAME _native PREFIX "" SUFFIX .abi3.so
                      C_VISIBILITY_PRESET hidden LIBRARY_OUTPUT_DIRECTORY ${package})
install(TARGETS tilecast_python LIBRARY DESTINATION tilecast COMPONENT python EXCLUDE_FROM_ALL)

file(MAKE_DIRECTORY ${package}/bin ${package}/share/tilecast)
file(GLOB entries CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/tilecast tilecast/[a-z]* tilecast/_*.py*)
foreach(entry ${entries})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/tilecast/${entry} ${package}/${entry} SYMBOLIC)
endforeach()

if(TILECAST_GENERATOR)
  file(CREATE_LINK ${PROJECT_BINARY_DIR}/tilecast ${package}/bin/tilecast SYMBOLIC)
  install(PROGRAMS $<TARGET_FILE:tilecast_command> DESTINATION tilecast/bin COMPONENT python EXCLUDE_FROM_ALL)
  foreach(folder templates specs)
    file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${folder} ${package}/share/tilecast/${folder} SYMBOLIC)
    install(DIRECTORY ${PROJECT_SOURCE_DIR}/${folder} DESTINATION tilecast/share/tilecast COMPONENT python
            EXCLUDE_FROM_ALL)
  endforeach()
endif()
