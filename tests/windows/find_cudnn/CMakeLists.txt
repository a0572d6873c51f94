# Fails to configure unless FindCUDNN finds each layout of Windows. The files are empty.

cmake_minimum_required(VERSION 3.22)
project(find_cudnn LANGUAGES C)
list(APPEND CMAKE_MODULE_PATH "${PROJECT_SOURCE_DIR}/../../../cmake")
set(CUDAToolkit_VERSION_MAJOR 12)
set(top "${PROJECT_BINARY_DIR}/a disk")

function(lay_out include_folder library)
  file(WRITE "${top}/${include_folder}/cudnn_version.h" "#define CUDNN_MAJOR 9\n")
  file(WRITE "${top}/${library}" "")
endfunction()

function(expect include_folder library)
  lay_out(${include_folder} ${library})
  unset(CUDNN_LIBRARY CACHE)
  find_package(CUDNN REQUIRED)
  if(NOT "${CUDNN_INCLUDE_DIR} ${CUDNN_LIBRARY}" STREQUAL "${top}/${include_folder} ${top}/${library}")
    message(SEND_ERROR "found ${CUDNN_INCLUDE_DIR} and ${CUDNN_LIBRARY}, not ${library}")
  endif()
endfunction()

# The installer's newest, for this CUDA.
set(ENV{ProgramFiles} "${top}")
unset(ENV{CUDNN_ROOT})
lay_out(NVIDIA/CUDNN/v9.8/include/12.8 NVIDIA/CUDNN/v9.8/lib/12.8/x64/cudnn.lib)
lay_out(NVIDIA/CUDNN/v9.14/include/13.0 NVIDIA/CUDNN/v9.14/lib/13.0/x64/cudnn.lib)
expect(NVIDIA/CUDNN/v9.14/include/12.9 NVIDIA/CUDNN/v9.14/lib/12.9/x64/cudnn.lib)

set(ENV{CONDA_PREFIX} "${top}/conda")
expect(conda/Library/include conda/Library/lib/cudnn.lib)

set(CUDNN_ROOT "${top}/archive")
expect(archive/include archive/lib/x64/cudnn.lib)

set(CUDNN_ROOT "${top}/pip")
expect(pip/nvidia/cudnn/include pip/nvidia/cudnn/bin/cudnn64_9.dll)
