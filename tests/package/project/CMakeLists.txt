# An engine that embeds a bundle. Its one source is compiled as C++ here, and as C through pkg-config.
cmake_minimum_required(VERSION 3.22)
project(engine C CXX)
find_package(tilecast 0.1 REQUIRED)

tilecast_add_bundle(model SPEC model.yaml TARGETS sm_80 PTX_ONLY)
add_executable(engine engine.cpp)
target_compile_options(engine PRIVATE -Wall -Wextra -Wpedantic -Werror)
target_link_libraries(engine PRIVATE model)
