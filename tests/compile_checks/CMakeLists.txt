# The tests that run the compiler, not the library. They have the ctest label "compile". The slow
# ones also have "headers", and are left to scripts/test-headers.

set(include_dir "${PROJECT_SOURCE_DIR}/include")
set(checks_dir "${CMAKE_CURRENT_BINARY_DIR}")
set(separate -DSAFEDNN_SEPARATE_COMPILATION)
set(labels compile)

function(add_compile_test name)
  add_test(NAME "${name}" COMMAND ${ARGN})
  set_tests_properties("${name}" PROPERTIES LABELS "${labels}" SKIP_RETURN_CODE 77)
endfunction()

add_compile_test("each header includes only what its place allows"
  "${CMAKE_COMMAND}" "-DLIBRARY_DIR=${include_dir}/safednn"
  -P "${CMAKE_CURRENT_LIST_DIR}/layers.cmake")

# /usr/include must keep its place in the search.
set(system_dirs ${CUDNN_INCLUDE_DIR} ${CUDAToolkit_INCLUDE_DIRS}
                "$<TARGET_PROPERTY:Microsoft.GSL::GSL,INTERFACE_INCLUDE_DIRECTORIES>")
set(system_dirs "$<FILTER:${system_dirs},EXCLUDE,^/usr/include/?$>")
file(GENERATE OUTPUT "${checks_dir}/flags" CONTENT "-isystem'$<JOIN:${system_dirs},' -isystem'>'")
set(flags -std=c++17 ${SAFEDNN_WARNINGS} "-I${include_dir}" "@${checks_dir}/flags")
set(compile "${CMAKE_CXX_COMPILER}" ${flags})

foreach(version 8.9 9.7)
  add_compile_test("cuDNN ${version} is refused with a single error"
    "${CMAKE_CURRENT_LIST_DIR}/expect-old-cudnn-error" ${version} ${compile})
endforeach()

set(name "sd::compare compiles under -ffast-math")
add_compile_test("${name}" ${compile} -O2 -ffast-math
  "${CMAKE_CURRENT_LIST_DIR}/under_fast_math.cpp" -o "${checks_dir}/under_fast_math")
set_tests_properties("${name}" PROPERTIES FIXTURES_SETUP fast_math)
set(name "a NaN is a mismatch under -ffast-math")
add_compile_test("${name}" "${checks_dir}/under_fast_math")
set_tests_properties("${name}" PROPERTIES FIXTURES_REQUIRED fast_math)

set(precompiled "${checks_dir}/precompiled.hpp")
file(CONFIGURE OUTPUT "${precompiled}" CONTENT "#include <safednn/safednn.hpp>\n")
set(name "the umbrella header precompiles")
add_compile_test("${name}" ${compile} ${separate} -x c++-header "${precompiled}" -o "${precompiled}.gch")
set_tests_properties("${name}" PROPERTIES FIXTURES_SETUP precompiled)

set(name "the umbrella header needs no optional dependency")
add_compile_test("${name}" ${compile} -x c++ -M -MG "${precompiled}")
set_tests_properties("${name}" PROPERTIES FAIL_REGULAR_EXPRESSION "nlohmann/|dlpack/|protozero/|[ /]zip\\.h")

set(name "with separate compilation, it reads no definition and no internal header")
add_compile_test("${name}" ${compile} ${separate} -x c++ -M "${precompiled}")
set_tests_properties("${name}" PROPERTIES
  FAIL_REGULAR_EXPRESSION "include/safednn/detail/|-inl\\.hpp|/(cublasLt|nvrtc|cuda)\\.h")

add_compile_test("with separate compilation, the README's program has under 1,000 functions"
  "${CMAKE_CURRENT_LIST_DIR}/expect-few-functions" 1000 "${PROJECT_SOURCE_DIR}/README.md"
  ${compile} ${separate})

set(name "implementation.hpp is refused without its macro")
add_compile_test("${name}" ${compile} -x c++ -M "${include_dir}/safednn/implementation.hpp")
set_tests_properties("${name}" PROPERTIES PASS_REGULAR_EXPRESSION "define SAFEDNN_SEPARATE")
set(name "implementation.hpp is refused after another header")
add_compile_test("${name}" ${compile} ${separate} -include safednn/core/shape.hpp
  -x c++ -M "${include_dir}/safednn/implementation.hpp")
set_tests_properties("${name}" PROPERTIES PASS_REGULAR_EXPRESSION "before any other header")

file(GLOB snippets CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/tests/compile_fail/*.cpp")
foreach(snippet IN LISTS snippets)
  cmake_path(GET snippet STEM stem)
  add_compile_test("${stem} does not compile" "${CMAKE_CURRENT_LIST_DIR}/expect-compile-error"
    "${snippet}" ${compile} ${separate} -include "${precompiled}")
  set_tests_properties("${stem} does not compile" PROPERTIES FIXTURES_REQUIRED precompiled)
endforeach()

set(labels compile headers)
set(instantiate "${CMAKE_CURRENT_LIST_DIR}/instantiate.cpp")

# Everything, header-only, from two files. scripts/lint analyses the library through main.cpp.
set(optional "#include <safednn/interop/dlpack.hpp>\n#include <safednn/interop/mdspan.hpp>\n\
#include <safednn/io/npz.hpp>\n#include <safednn/io/safetensors.hpp>\n#include <safednn/onnx.hpp>\n")
file(CONFIGURE OUTPUT "${checks_dir}/main.cpp"
     CONTENT "#include <safednn/safednn.hpp>\n${optional}int main() {}\n")
safednn_add_program(safednn_header_only HEADER_ONLY "${instantiate}" "${checks_dir}/main.cpp")
target_link_libraries(safednn_header_only PRIVATE safednn_interop)
target_compile_definitions(safednn_header_only PRIVATE CUDNN_WARN_DEPRECATED)
target_compile_options(safednn_header_only PRIVATE -O0)
set_target_properties(safednn_header_only PROPERTIES
  EXCLUDE_FROM_ALL ON RUNTIME_OUTPUT_DIRECTORY "${checks_dir}")
add_compile_test("two files link header-only, with CUDNN_WARN_DEPRECATED"
  "${CMAKE_COMMAND}" --build "${PROJECT_BINARY_DIR}" --target safednn_header_only)

file(GENERATE OUTPUT "${checks_dir}/interop_flags" CONTENT "-isystem'$<JOIN:$<FILTER:\
$<TARGET_PROPERTY:safednn_interop,INTERFACE_INCLUDE_DIRECTORIES>,EXCLUDE,^(/usr/include/?)?$>,\
' -isystem'>'")
foreach(mode header-only separate)
  add_compile_test("each public header compiles alone, in the ${mode} mode"
    "${CMAKE_CURRENT_LIST_DIR}/compile-each-header" ${mode} "${include_dir}/safednn"
    ${compile} "@${checks_dir}/interop_flags")
endforeach()

# add_compiler_test(NAME PROGRAM ARGUMENT...): is skipped unless PROGRAM was found.
function(add_compiler_test name program)
  set(test "the templates compile under ${name}")
  if(EXISTS "${program}")
    add_compile_test("${test}" "${program}" ${ARGN})
  else()
    add_compile_test("${test}" sh -c "echo 'Skipped: there is no ${name}.' && exit 77")
  endif()
endfunction()

find_program(SAFEDNN_CLANG clang++)
add_compiler_test(clang++ "${SAFEDNN_CLANG}" ${flags} -fsyntax-only "${instantiate}")
file(GENERATE OUTPUT "${checks_dir}/nvcc_flags"
     CONTENT "-isystem \"$<JOIN:${system_dirs},\" -isystem \">\"")
set(nvcc "${CUDAToolkit_NVCC_EXECUTABLE}" -std=c++17 -Werror all-warnings "-I${include_dir}"
  --options-file "${checks_dir}/nvcc_flags" -x cu -c "${instantiate}")
add_compiler_test("nvcc, header-only" ${nvcc} -o "${checks_dir}/nvcc.o")
add_compiler_test("nvcc, separately" ${nvcc} ${separate} -o "${checks_dir}/nvcc_separate.o")
