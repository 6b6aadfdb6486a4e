# Run record.py here first. With the CUDA toolkit this builds for a GPU, and with -DSIMULATE=ON for the simulator.
cmake_minimum_required(VERSION 3.22)
project(from_triton C CXX)
find_package(tilecast 0.1 REQUIRED)

tilecast_add_bundle(captured SPEC captured/spec.yaml)
add_executable(softmax main.cpp)
target_link_libraries(softmax PRIVATE captured)

if(SIMULATE)
  target_compile_definitions(softmax PRIVATE SIMULATE)
else()
  find_package(CUDAToolkit REQUIRED)
  target_link_libraries(softmax PRIVATE CUDA::cudart_static)
endif()
