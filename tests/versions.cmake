# For scripts/test-versions: some of the tests, built against NVIDIA's wheels in place of the
# installed CUDA and cuDNN. Each program gets a folder of its own, which is a ctest folder.

if(NOT SAFEDNN_WHEELS_DIR)
  return()
endif()

# add_versions_program(NAME SOURCE...): with the wheels in ${SAFEDNN_WHEELS_DIR}/cuda-NAME.
function(add_versions_program name)
  set(target safednn_tests_${name})
  set(wheels "${SAFEDNN_WHEELS_DIR}/cuda-${name}/nvidia")
  file(GLOB headers "${wheels}/*/include" "${wheels}/*/include/cccl")
  file(GLOB libraries "${wheels}/*/lib/libcudnn.so.9" "${wheels}/*/lib/libcudart.so.*")
  file(GLOB folders "${wheels}/*/lib")
  file(GLOB support support/*.cpp support/posix/*.cpp)
  list(FILTER support EXCLUDE REGEX "_test\\.cpp$")

  add_executable(${target} EXCLUDE_FROM_ALL ${alone} ${support} ${ARGN})
  target_include_directories(${target} PRIVATE . "${PROJECT_SOURCE_DIR}/include")
  target_include_directories(${target} SYSTEM PRIVATE ${headers})
  target_compile_definitions(${target} PRIVATE SAFEDNN_SEPARATE_COMPILATION)
  target_compile_options(${target} PRIVATE ${SAFEDNN_WARNINGS} -O0)
  target_link_libraries(${target} PRIVATE
    ${libraries} Catch2::Catch2 Microsoft.GSL::GSL Threads::Threads ${CMAKE_DL_LIBS})
  target_link_options(${target} PRIVATE "$<TARGET_PROPERTY:safednn_tests,LINK_OPTIONS>")
  set_target_properties(${target} PROPERTIES
    OUTPUT_NAME safednn_tests RUNTIME_OUTPUT_DIRECTORY "$<1:${PROJECT_BINARY_DIR}/${name}>"
    BUILD_RPATH "${folders}" UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
  configure_file("${PROJECT_SOURCE_DIR}/cmake/SafednnTestCases.cmake"
                 "${PROJECT_BINARY_DIR}/${name}/CTestTestfile.cmake" COPYONLY)
endfunction()

# Every definition of the library, and every template.
get_target_property(alone safednn_compiled SOURCES)
list(APPEND alone compile_checks/instantiate.cpp)
set_source_files_properties(${alone} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

set(for_both
  descriptors/gpu_profile_test.cpp
  detail/cudnn/any_installation_test.cpp
  detail/cudnn/installation_test.cpp
  detail/jit/compiler_test.cpp
  planning/other_gpus_test.cpp)

# The oldest NVRTC is the likeliest to refuse a kernel.
add_versions_program(oldest ${for_both} detail/jit/architectures_test.cpp)
add_versions_program(newest ${for_both})
