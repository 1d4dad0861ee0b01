cmake_minimum_required(VERSION 3.31)
project(app LANGUAGES CXX CUDA)
find_package(OpenMP REQUIRED)

add_library(scale STATIC scale.cu)
add_executable(app main.cpp kernel.cu shift.cu)
set_target_properties(app scale PROPERTIES CUDA_SEPARABLE_COMPILATION ON)

add_library(host STATIC host.cu openmp.cu beside.cpp)
target_compile_options(host PRIVATE $<$<COMPILE_LANGUAGE:CUDA>:--use_fast_math -Xcompiler=/W3,/bigobj>)
target_link_libraries(host PUBLIC OpenMP::OpenMP_CXX OpenMP::OpenMP_CUDA)

target_link_libraries(app PRIVATE scale host)
install(TARGETS app)
