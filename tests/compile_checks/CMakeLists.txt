# The tests that run the compiler, not the library. They have the ctest label "compile".

set(include_dir "${PROJECT_SOURCE_DIR}/include")
set(checks_dir "${CMAKE_CURRENT_BINARY_DIR}")
file(GLOB_RECURSE headers CONFIGURE_DEPENDS RELATIVE "${include_dir}" "${include_dir}/*.hpp")

function(add_compile_test name)
  add_test(NAME "${name}" COMMAND ${ARGN})
  set_tests_properties("${name}" PROPERTIES LABELS compile SKIP_RETURN_CODE 77)
endfunction()

add_compile_test("a folder includes only the folders before it"
  "${CMAKE_COMMAND}" "-DLIBRARY_DIR=${include_dir}/safednn"
  -P "${CMAKE_CURRENT_LIST_DIR}/layers.cmake")

# These are targets, so that a header is checked again only when it has changed.
add_custom_target(safednn_header_checks)
function(add_header_check name standard)
  add_library(${name} OBJECT EXCLUDE_FROM_ALL ${ARGN})
  target_link_libraries(${name} PRIVATE safednn_interop)
  target_compile_options(${name} PRIVATE ${SAFEDNN_WARNINGS} -O0)
  set_target_properties(${name} PROPERTIES CXX_STANDARD ${standard})
  add_dependencies(safednn_header_checks ${name})
endfunction()

set(one_header_each "")
set(every_header "")
foreach(header IN LISTS headers)
  file(CONFIGURE OUTPUT "${checks_dir}/${header}.cpp" CONTENT "#include <${header}>\n")
  list(APPEND one_header_each "${checks_dir}/${header}.cpp")
  string(APPEND every_header "#include <${header}>\n")
endforeach()
file(CONFIGURE OUTPUT "${checks_dir}/library.cpp" CONTENT "${every_header}")
file(CONFIGURE OUTPUT "${checks_dir}/main.cpp" CONTENT "${every_header}int main() {}\n")

add_header_check(safednn_headers_alone 17 ${one_header_each})
add_header_check(safednn_headers_cxx20 20 "${checks_dir}/library.cpp")

safednn_add_program(safednn_headers_twice "${checks_dir}/library.cpp" "${checks_dir}/main.cpp")
target_link_libraries(safednn_headers_twice PRIVATE safednn_interop)
target_compile_definitions(safednn_headers_twice PRIVATE CUDNN_WARN_DEPRECATED)
set_target_properties(safednn_headers_twice PROPERTIES
  EXCLUDE_FROM_ALL ON RUNTIME_OUTPUT_DIRECTORY "${checks_dir}")
add_dependencies(safednn_header_checks safednn_headers_twice)

set(name "the headers compile alone, as C++20 and with CUDNN_WARN_DEPRECATED, and link twice")
add_compile_test("${name}"
  "${CMAKE_COMMAND}" --build "${PROJECT_BINARY_DIR}" --target safednn_header_checks)
set_tests_properties("${name}" PROPERTIES RUN_SERIAL ON)

# The remaining checks go straight to the compiler. /usr/include must keep its place in the search.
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

set(instantiate "${CMAKE_CURRENT_LIST_DIR}/instantiate.cpp")

# add_compiler_test(NAME PROGRAM ARGUMENT...): is skipped unless PROGRAM was found.
function(add_compiler_test name program)
  set(test "the templates compile under ${name}")
  if(EXISTS "${program}")
    add_compile_test("${test}" "${program}" ${ARGN})
  else()
    add_compile_test("${test}" sh -c "echo 'Skipped: there is no ${name}.' && exit 77")
  endif()
endfunction()

find_program(SAFEDNN_GCC g++)
find_program(SAFEDNN_CLANG clang++)
# Some of g++'s warnings come only from generating code.
add_compiler_test(g++ "${SAFEDNN_GCC}" ${flags} -c "${instantiate}" -o "${checks_dir}/gcc.o")
add_compiler_test(clang++ "${SAFEDNN_CLANG}" ${flags} -fsyntax-only "${instantiate}")
file(GENERATE OUTPUT "${checks_dir}/nvcc_flags"
     CONTENT "-isystem \"$<JOIN:${system_dirs},\" -isystem \">\"")
add_compiler_test(nvcc "${CUDAToolkit_NVCC_EXECUTABLE}" -std=c++17 -Werror all-warnings
  "-I${include_dir}" --options-file "${checks_dir}/nvcc_flags"
  -x cu -c "${instantiate}" -o "${checks_dir}/nvcc.o")

# The oldest and the newest cuDNN 9 that conda-forge has.
foreach(version 9.10.1 9.20.0)
  set(name "the templates compile against the headers of cuDNN ${version}")
  add_compile_test("${name}" "${CMAKE_CURRENT_LIST_DIR}/compile-against-cudnn" ${version}
    "${SAFEDNN_DEPS_DIR}/cudnn-${version}-headers" ${compile} -fsyntax-only "${instantiate}")
  set_tests_properties("${name}" PROPERTIES
    ENVIRONMENT "SAFEDNN_DOWNLOAD=$<BOOL:${SAFEDNN_DOWNLOAD}>")
endforeach()

set(precompiled "${checks_dir}/precompiled.hpp")
file(CONFIGURE OUTPUT "${precompiled}" CONTENT "#include <safednn/safednn.hpp>\n")
set(name "the umbrella header precompiles")
add_compile_test("${name}" ${compile} -x c++-header "${precompiled}" -o "${precompiled}.gch")
set_tests_properties("${name}" PROPERTIES FIXTURES_SETUP precompiled)

set(name "the umbrella header needs no optional dependency")
add_compile_test("${name}" ${compile} -x c++ -M -MG "${precompiled}")
set_tests_properties("${name}" PROPERTIES FAIL_REGULAR_EXPRESSION "nlohmann/|dlpack/")

file(GLOB snippets CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/tests/compile_fail/*.cpp")
foreach(snippet IN LISTS snippets)
  cmake_path(GET snippet STEM stem)
  add_compile_test("${stem} does not compile" "${CMAKE_CURRENT_LIST_DIR}/expect-compile-error"
    "${snippet}" ${compile} -include "${precompiled}")
  set_tests_properties("${stem} does not compile" PROPERTIES FIXTURES_REQUIRED precompiled)
endforeach()
