# What the suites share. Include it as "rig.h".
add_library(test_support STATIC random.c rig.c tensors.c)
target_include_directories(test_support PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_compile_definitions(test_support PRIVATE DEFAULT_COMMAND="${PROJECT_BINARY_DIR}/tilecast"
                           DEFAULT_SOURCE="${PROJECT_SOURCE_DIR}")
target_link_libraries(test_support PUBLIC gen_bundle ${CMOCKA_LIBRARY})
