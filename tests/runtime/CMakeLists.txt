# The runtime, the bundle format and the expression language. None of these suites needs the compiler.
add_library(test_draft STATIC draft.c declarations.c)
target_link_libraries(test_draft PUBLIC test_support gen_expr)
find_path(CUDA_INCLUDE_FOLDER cuda.h PATHS /usr/local/cuda/include)
if(CUDA_INCLUDE_FOLDER)
  target_include_directories(test_draft SYSTEM PRIVATE ${CUDA_INCLUDE_FOLDER})
endif()

# It stays out of the suites' folder, where it would hide the real driver.
add_library(mock_cuda SHARED mock_cuda.c)
set_target_properties(mock_cuda PROPERTIES OUTPUT_NAME cuda SOVERSION 1)
target_include_directories(mock_cuda PRIVATE $<TARGET_PROPERTY:tilecast_static,INTERFACE_INCLUDE_DIRECTORIES>)

add_suite(expressions expressions.c LIBRARIES test_draft)
add_suite(bundles bundles.c LIBRARIES test_draft)
add_suite(devices devices.c LIBRARIES test_draft)
add_suite(tensor_maps tensor_maps.c LIBRARIES test_draft)
add_suite(dispatch dispatch.c LIBRARIES test_draft mock_cuda)
add_suite(driver driver.c LIBRARIES test_draft mock_cuda)
