cmake_minimum_required(VERSION 3.22...3.31)
project(safednn VERSION 0.1.0 LANGUAGES CXX
        DESCRIPTION "A header-only C++17 library over cuDNN")

# This project's own programs use the tools of Linux. scripts/test-windows builds the tests with MinGW.
if(PROJECT_IS_TOP_LEVEL AND NOT WIN32)
  set(with_programs ON)
else()
  set(with_programs OFF)
endif()
option(SAFEDNN_BUILD_TESTS "Build the tests" ${with_programs})
option(SAFEDNN_BUILD_EXAMPLES "Build the examples" ${with_programs})
option(SAFEDNN_BUILD_BENCHMARKS "Build the benchmarks" ${with_programs})
option(SAFEDNN_INSTALL "Generate install rules" ${PROJECT_IS_TOP_LEVEL})
option(SAFEDNN_DOWNLOAD "Download the dependencies that are not installed" ON)
option(SAFEDNN_SANITIZE "Build this project's programs with ASan and UBSan" OFF)
option(SAFEDNN_SANITIZE_THREADS "Build this project's programs with TSan" OFF)

list(PREPEND CMAKE_MODULE_PATH "${PROJECT_SOURCE_DIR}/cmake")
include(GNUInstallDirs)
include(SafednnDependencies)

find_package(Threads REQUIRED)
find_package(CUDAToolkit 12 REQUIRED)
safednn_require_cudnn()
safednn_require_package(Microsoft.GSL TARGET Microsoft.GSL::GSL
                        GIT https://github.com/microsoft/GSL.git TAG v4.0.0)

add_library(safednn INTERFACE)
add_library(safednn::safednn ALIAS safednn)
target_compile_features(safednn INTERFACE cxx_std_17)
if(NOT PROJECT_IS_TOP_LEVEL) # As when installed, the headers are not held to a consumer's warnings.
  set(as_system SYSTEM)
endif()
target_include_directories(safednn ${as_system} INTERFACE
                           "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>")

# The driver, NVRTC and cuBLASLt are loaded on first use, so they are not linked. cuDNN comes first
# so that its headers and its folder win over another cuDNN inside the toolkit.
set(shared_runtime "$<STREQUAL:$<UPPER_CASE:$<TARGET_PROPERTY:CUDA_RUNTIME_LIBRARY>>,SHARED>")
target_link_libraries(safednn INTERFACE
  CUDNN::cudnn
  "$<IF:${shared_runtime},CUDA::cudart,CUDA::cudart_static>"
  Microsoft.GSL::GSL
  Threads::Threads
  ${CMAKE_DL_LIBS})

# One file has more sections than a plain object file of Windows can hold.
set(msvc_options /bigobj /permissive- /Zc:__cplusplus)
list(TRANSFORM msvc_options PREPEND -Xcompiler= OUTPUT_VARIABLE through_nvcc)
target_compile_options(safednn INTERFACE
  "$<$<COMPILE_LANG_AND_ID:CXX,MSVC>:${msvc_options}>"
  "$<$<AND:$<PLATFORM_ID:Windows>,$<COMPILE_LANG_AND_ID:CUDA,NVIDIA>>:${through_nvcc}>"
  "$<$<AND:$<PLATFORM_ID:Windows>,$<COMPILE_LANG_AND_ID:CXX,GNU>>:-Wa,-mbig-obj>")

include(SafednnCompiled)

if(SAFEDNN_INSTALL)
  include(SafednnInstall)
endif()

include(SafednnPrograms)
# Only optional headers need these, so the library's target does not link them.
if(SAFEDNN_BUILD_TESTS OR SAFEDNN_BUILD_EXAMPLES OR SAFEDNN_BUILD_BENCHMARKS)
  safednn_require_package(nlohmann_json TARGET nlohmann_json::nlohmann_json
                          GIT https://github.com/nlohmann/json.git TAG v3.11.3)
  safednn_require_protozero()
  safednn_require_libzip()
endif()
if(SAFEDNN_BUILD_EXAMPLES)
  add_subdirectory(examples)
endif()
if(SAFEDNN_BUILD_BENCHMARKS)
  add_subdirectory(benchmarks)
endif()
if(SAFEDNN_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
  if(NOT WIN32)
    add_subdirectory(tests/fuzz)
  endif()
endif()
if(PROJECT_IS_TOP_LEVEL)
  include(SafednnReference)
endif()
