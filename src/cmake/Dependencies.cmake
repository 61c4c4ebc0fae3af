# Packages are built from a bare runtime, which FindCUDAToolkit does not accept without a compiler.
set(GPUPROBE_CUDA_RUNTIME "" CACHE PATH "A folder with CUDA's include and lib, to use in place of a toolkit")
if(GPUPROBE_CUDA_RUNTIME)
  set(CUDAToolkit_INCLUDE_DIRS ${GPUPROBE_CUDA_RUNTIME}/include)
  add_library(CUDA::cudart_static INTERFACE IMPORTED)
  target_include_directories(CUDA::cudart_static INTERFACE ${CUDAToolkit_INCLUDE_DIRS})
  target_link_libraries(CUDA::cudart_static INTERFACE ${GPUPROBE_CUDA_RUNTIME}/lib/libcudart_static.a rt)
else()
  find_package(CUDAToolkit 12.0 REQUIRED)
endif()
find_package(CLI11 2.1 REQUIRED)
find_package(fmt 8 REQUIRED)
find_package(nlohmann_json 3.10 REQUIRED)
find_package(Threads REQUIRED)

# The program is copied to machines that have none of these, so their static forms come first.
set(CMAKE_FIND_LIBRARY_SUFFIXES .a .so)
find_package(LibArchive 3.4 REQUIRED)
find_package(ZLIB REQUIRED)
find_package(BZip2 REQUIRED)
find_package(LibLZMA REQUIRED)

add_library(gpuprobe_dependencies INTERFACE)
target_link_libraries(gpuprobe_dependencies INTERFACE
  CLI11::CLI11 fmt::fmt-header-only nlohmann_json::nlohmann_json CUDA::cudart_static Threads::Threads
  LibArchive::LibArchive ZLIB::ZLIB BZip2::BZip2 LibLZMA::LibLZMA)

# These come without a CMake package in most distributions.
foreach(pair zstd:zstd.h lz4:lz4.h nettle:nettle/sha2.h numa:numa.h)
  string(REPLACE ":" ";" pair ${pair})
  list(GET pair 0 name)
  list(GET pair 1 header)
  find_library(${name}_LIBRARY ${name} REQUIRED)
  find_path(${name}_INCLUDE_DIR ${header} REQUIRED)
  target_link_libraries(gpuprobe_dependencies INTERFACE ${${name}_LIBRARY})
  target_include_directories(gpuprobe_dependencies SYSTEM INTERFACE ${${name}_INCLUDE_DIR})
endforeach()

# What a static libarchive needs besides, which depends on how it was built.
set(GPUPROBE_LIBARCHIVE_EXTRAS "" CACHE STRING "Further libraries that libarchive.a needs")
target_link_libraries(gpuprobe_dependencies INTERFACE ${GPUPROBE_LIBARCHIVE_EXTRAS} ${CMAKE_DL_LIBS})
set(CMAKE_FIND_LIBRARY_SUFFIXES .so .a)
