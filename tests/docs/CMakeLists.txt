# Compiles the C++ blocks of the manual. The pages are found when the test runs.

# /usr/include must keep its place in the search. The library is no system header, so that it warns.
set(dirs "$<REMOVE_DUPLICATES:$<TARGET_PROPERTY:safednn_interop,INTERFACE_INCLUDE_DIRECTORIES>>")
set(include_dir "${PROJECT_SOURCE_DIR}/include")
string(REGEX REPLACE "[][+.*?^$()|]" "." include_pattern "${include_dir}")
set(dirs "$<FILTER:${dirs},EXCLUDE,^(/usr/include/?|${include_pattern})?$>")
file(GENERATE OUTPUT flags CONTENT "-isystem'$<JOIN:${dirs},' -isystem'>'")

set(name "the code in the manual compiles")
add_test(NAME "${name}" COMMAND python3 "${CMAKE_CURRENT_LIST_DIR}/compile_blocks.py"
  --precompiled "${CMAKE_CURRENT_BINARY_DIR}/../compile_checks/precompiled.hpp"
  "${PROJECT_SOURCE_DIR}"
  "${CMAKE_CXX_COMPILER}" -std=c++17 ${SAFEDNN_WARNINGS} -DSAFEDNN_SEPARATE_COMPILATION "-I${include_dir}"
  "@${CMAKE_CURRENT_BINARY_DIR}/flags")
set_tests_properties("${name}" PROPERTIES LABELS compile FIXTURES_REQUIRED precompiled)
