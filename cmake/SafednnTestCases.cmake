# Read by ctest, in the folder of safednn_tests. Each test case becomes a process, and its tags
# become labels.
#
# SAFEDNN_SHARDS    processes for each [sweep] test case (default: one a core)
# SAFEDNN_LAUNCHER  a command to run each process under

cmake_policy(VERSION 3.22)

set(program ./safednn_tests)
separate_arguments(launcher UNIX_COMMAND "$ENV{SAFEDNN_LAUNCHER}")
set(shards "$ENV{SAFEDNN_SHARDS}")
if(NOT shards)
  execute_process(COMMAND nproc OUTPUT_VARIABLE shards OUTPUT_STRIP_TRAILING_WHITESPACE)
endif()

function(add_process name selector tags shard)
  if("tunes" IN_LIST tags) # cuDNN's heuristic B makes a handle of its own, and never destroys it.
    string(REPLACE "--leak-check;full" "--leak-check;no" launcher "${launcher}")
  endif()
  add_test("${name}" ${launcher} "${program}" "${selector}")
  set_tests_properties("${name}" PROPERTIES
    LABELS "${tags}" SKIP_RETURN_CODE 77 ENVIRONMENT "SAFEDNN_SHARD=${shard}")
  if("large" IN_LIST tags)
    set_tests_properties("${name}" PROPERTIES RESOURCE_LOCK device_memory COST 2000)
  elseif("timing" IN_LIST tags)
    set_tests_properties("${name}" PROPERTIES RUN_SERIAL ON)
  elseif("sweep" IN_LIST tags)
    set_tests_properties("${name}" PROPERTIES COST 1000)
  endif()
endfunction()

function(add_test_case name selector tags)
  string(REGEX MATCHALL "[^][]+" tags "${tags}")
  if("sweep" IN_LIST tags)
    math(EXPR last "${shards} - 1")
    foreach(shard RANGE ${last})
      add_process("${name} (shard ${shard}/${shards})" "${selector}" "${tags}" ${shard}/${shards})
    endforeach()
  else()
    add_process("${name}" "${selector}" "${tags}" 0/1)
  endif()
endfunction()

execute_process(COMMAND "${program}" --list-for-ctest OUTPUT_VARIABLE calls RESULT_VARIABLE status)
if(status EQUAL 0)
  cmake_language(EVAL CODE "${calls}")
else()
  add_test("safednn_tests lists its test cases" "${program}" --list-for-ctest)
endif()
