safednn_require_package(Catch2 VERSION 3.4 TARGET Catch2::Catch2
                        GIT https://github.com/catchorg/Catch2.git TAG v3.6.0)

safednn_require_package(dlpack TARGET dlpack::dlpack
                        GIT https://github.com/dmlc/dlpack.git TAG v1.1)

# What the optional headers are tested with. CUDA 13 keeps cuda::std::mdspan in a folder of its own.
add_library(safednn_interop INTERFACE)
list(TRANSFORM CUDAToolkit_INCLUDE_DIRS APPEND /cccl OUTPUT_VARIABLE cccl_dirs)
target_include_directories(safednn_interop SYSTEM INTERFACE ${cccl_dirs})
target_link_libraries(safednn_interop INTERFACE
  safednn::safednn dlpack::dlpack nlohmann_json::nlohmann_json protozero::protozero libzip::zip)

set(SAFEDNN_TEST_FILES "*_test.cpp" CACHE STRING "Patterns, under tests/, of the tests to build")
file(GLOB_RECURSE sources CONFIGURE_DEPENDS support/*.cpp ${SAFEDNN_TEST_FILES})

# Each system has the folders of its name. <windows.h> is kept from the other files.
if(WIN32)
  list(FILTER sources EXCLUDE REGEX "/posix/[^/]*$")
  set(with_macros ${sources})
  list(FILTER with_macros INCLUDE REGEX "/windows/[^/]*$")
  set_source_files_properties(${with_macros} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
else()
  list(FILTER sources EXCLUDE REGEX "/windows/[^/]*$")
endif()

safednn_add_program(safednn_tests ${sources})
target_link_libraries(safednn_tests PRIVATE safednn_interop Catch2::Catch2)
target_include_directories(safednn_tests PRIVATE .)
# -O1 compiles much sooner than -O3, and the reference's loops are still quick.
target_compile_options(safednn_tests PRIVATE $<$<NOT:$<CONFIG:Debug>>:-O1>)
set_target_properties(safednn_tests PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 12)
target_precompile_headers(safednn_tests PRIVATE
  support/catch.hpp <safednn/safednn.hpp> <fstream> <random> <unordered_map> <variant>)

file(STRINGS support/faults.cpp wrapped REGEX "^WRAP_")
list(TRANSFORM wrapped REPLACE "^WRAP_[A-Z]+\\(([_A-Za-z]+).*" "LINKER:--wrap=\\1")
target_link_options(safednn_tests PRIVATE ${wrapped})
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS support/faults.cpp)
set_source_files_properties(support/faults.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

find_file(SAFEDNN_DRIVER_STUB libcuda.so NO_DEFAULT_PATH
          PATHS "${CUDAToolkit_LIBRARY_DIR}" "${CUDAToolkit_TARGET_DIR}/lib" PATH_SUFFIXES stubs)
set_source_files_properties(support/main.cpp PROPERTIES
  SKIP_UNITY_BUILD_INCLUSION ON
  SKIP_PRECOMPILE_HEADERS ON
  COMPILE_OPTIONS -O0
  COMPILE_DEFINITIONS "SAFEDNN_DRIVER_STUB=\"${SAFEDNN_DRIVER_STUB}\";\
SAFEDNN_TEST_DATA=\"${CMAKE_CURRENT_SOURCE_DIR}/data\"")

# With this file in it, bin/ is a ctest folder of its own, wherever it is copied to.
configure_file("${PROJECT_SOURCE_DIR}/cmake/SafednnTestCases.cmake"
               "${SAFEDNN_BIN_DIR}/CTestTestfile.cmake" COPYONLY)
file(CONFIGURE OUTPUT enter_bin.cmake CONTENT [[subdirs("@SAFEDNN_BIN_DIR@")]])
set_property(DIRECTORY PROPERTY TEST_INCLUDE_FILES "${CMAKE_CURRENT_BINARY_DIR}/enter_bin.cmake")

if(WIN32) # The rest needs the tools of Linux.
  return()
endif()

# Python loads this, so it is not built under a sanitizer. It has no run path: it takes PyTorch's cuDNN.
add_library(torch_bridge MODULE EXCLUDE_FROM_ALL interop/torch_bridge.cpp)
target_link_libraries(torch_bridge PRIVATE dlpack::dlpack safednn::compiled)
target_compile_options(torch_bridge PRIVATE ${SAFEDNN_WARNINGS} -O0)
set_target_properties(torch_bridge PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY "$<1:${SAFEDNN_BIN_DIR}>" SKIP_BUILD_RPATH ON CXX_VISIBILITY_PRESET hidden)

if(NOT SAFEDNN_SANITIZE AND NOT SAFEDNN_SANITIZE_THREADS)
  safednn_add_program(infer_many onnx/infer_many.cpp)
  target_link_libraries(infer_many PRIVATE protozero::protozero)
  target_compile_options(infer_many PRIVATE -O0)
  safednn_add_program(train_network training/train_network.cpp)
  target_link_libraries(train_network PRIVATE nlohmann_json::nlohmann_json)
  add_dependencies(safednn_tests infer_many torch_bridge train_network)
endif()

add_subdirectory(compile_checks)
add_subdirectory(docs)
include(versions.cmake)
