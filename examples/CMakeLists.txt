# Each folder is one program, named after it. One with .cu files is built only where there is nvcc.

if(NOT SAFEDNN_SANITIZE AND EXISTS "${CUDAToolkit_NVCC_EXECUTABLE}")
  set(CMAKE_CUDA_COMPILER "${CUDAToolkit_NVCC_EXECUTABLE}" CACHE FILEPATH "The CUDA compiler")
  set(CMAKE_CUDA_ARCHITECTURES "75;90" CACHE STRING "The GPUs that the examples' kernels suit")
  set(CMAKE_CUDA_STANDARD 17)
  enable_language(CUDA)
  set(has_nvcc ON)
endif()

add_custom_target(safednn_examples)
file(GLOB folders CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" *)

set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI QUIET COMPONENTS CXX)
find_path(NCCL_INCLUDE_DIR nccl.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
find_library(NCCL_LIBRARY nccl HINTS "${CUDAToolkit_LIBRARY_DIR}")
if(NOT (MPI_CXX_FOUND AND NCCL_INCLUDE_DIR AND NCCL_LIBRARY))
  message(STATUS "The data_parallel example is left out: it needs MPI and NCCL")
  list(REMOVE_ITEM folders data_parallel)
endif()

foreach(name IN LISTS folders)
  file(GLOB sources CONFIGURE_DEPENDS ${name}/*.cpp ${name}/*.cu)
  if(sources AND (has_nvcc OR NOT sources MATCHES "\\.cu(;|$)"))
    safednn_add_program(${name} ${sources})
    add_dependencies(safednn_examples ${name})
  endif()
endforeach()

if(TARGET data_parallel)
  target_include_directories(data_parallel SYSTEM PRIVATE "${NCCL_INCLUDE_DIR}")
  target_link_libraries(data_parallel PRIVATE MPI::MPI_CXX "${NCCL_LIBRARY}")
endif()
