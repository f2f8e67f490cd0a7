# First export the sample's kernels into this directory:
#     tilebuild export sample_pkg --prefix sample -o kernels
cmake_minimum_required(VERSION 3.16)
project(attention_scores LANGUAGES C CXX)

add_subdirectory(kernels)

add_executable(scores main.cpp)
target_compile_features(scores PRIVATE cxx_std_17)
target_link_libraries(scores PRIVATE sample::sample ${CMAKE_DL_LIBS})
