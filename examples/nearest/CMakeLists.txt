cmake_minimum_required(VERSION 3.24)
project(nearest LANGUAGES C)

set(NEAREST_VERSION "unversioned" CACHE STRING "What --version prints")
option(NEAREST_CUDA "Build the CUDA backend" OFF)
option(NEAREST_VULKAN "Build the Vulkan backend" OFF)

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_CUDA_VISIBILITY_PRESET hidden)
if(WIN32)
  # MinGW would write libnearest.dll, where a backend built by MSVC imports nearest.dll.
  set(CMAKE_SHARED_LIBRARY_PREFIX "")
  set(CMAKE_SHARED_MODULE_PREFIX "")
endif()

add_library(nearest SHARED src/nearest.c src/platform.c)
target_include_directories(nearest PUBLIC include)
target_compile_definitions(nearest PRIVATE NEAREST_BUILDING "NEAREST_VERSION=\"${NEAREST_VERSION}\"")
target_link_libraries(nearest PRIVATE ${CMAKE_DL_LIBS})

add_executable(nearest-cli src/main.c)
set_target_properties(nearest-cli PROPERTIES OUTPUT_NAME nearest ARCHIVE_OUTPUT_NAME nearest-cli PDB_NAME nearest-cli)
target_link_libraries(nearest-cli PRIVATE nearest)

find_package(OpenMP REQUIRED COMPONENTS C)
add_library(nearest-cpu MODULE backends/cpu.c)
target_link_libraries(nearest-cpu PRIVATE nearest OpenMP::OpenMP_C)

if(NEAREST_CUDA)
  set(CMAKE_CUDA_RUNTIME_LIBRARY Shared)
  enable_language(CUDA)
  add_library(nearest-cuda MODULE backends/cuda.cu)
  target_link_libraries(nearest-cuda PRIVATE nearest)
endif()

if(NEAREST_VULKAN)
  find_package(Vulkan REQUIRED COMPONENTS glslc)
  add_custom_command(
    OUTPUT search.spv.inc
    COMMAND Vulkan::glslc -O -mfmt=c ${PROJECT_SOURCE_DIR}/backends/search.comp -o search.spv.inc
    DEPENDS backends/search.comp
    VERBATIM)
  add_library(nearest-vulkan MODULE backends/vulkan.c search.spv.inc)
  target_include_directories(nearest-vulkan PRIVATE ${PROJECT_BINARY_DIR})
  target_link_libraries(nearest-vulkan PRIVATE nearest Vulkan::Vulkan)
endif()

install(TARGETS nearest nearest-cli)
install(TARGETS nearest-cpu DESTINATION bin)
install(FILES include/nearest.h TYPE INCLUDE)
