# Fails if a header in LIBRARY_DIR includes one that its place does not allow. docs/architecture.md
# has the table.

cmake_minimum_required(VERSION 3.22)

# A header is in the first layer whose pattern it matches, and may include that and those before it.
set(layers
  "^(detail/)?core/"
  "^detail/platform/"
  "^(detail/)?io/"
  "^specs/|^ops/.*spec(-inl)?\\.hpp"
  "^reference/|^ops/.*/reference(-inl)?\\.hpp"
  "^(detail/)?cuda/"
  "^detail/(jit|kernels)/"
  "^descriptors/|^detail/cudnn/"
  "^planning/|^detail/planner/"
  "^ops/common/"
  "^ops/"
  "^(detail/)?graph/"
  "^(detail/)?training/"
  "^interop/|^detail/onnx/|^[^/]*$")
set(specs 3)
set(references 4)
set(operations 10)

# USER>USED: the operations that are built on another.
set(uses cross_entropy>softmax multi_head_attention>attention)

function(find_layer header result)
  set(index 0)
  foreach(pattern IN LISTS layers)
    if(header MATCHES "${pattern}")
      set(${result} ${index} PARENT_SCOPE)
      return()
    endif()
    math(EXPR index "${index} + 1")
  endforeach()
  message(FATAL_ERROR "${header}: give its folder a place in ${CMAKE_CURRENT_LIST_FILE}")
endfunction()

function(check_include header included)
  find_layer(${header} own)
  find_layer(${included} other)
  string(REGEX REPLACE "^ops/([a-z_]+).*" "\\1" user ${header})
  string(REGEX REPLACE "^ops/([a-z_]+).*" "\\1" used ${included})
  if(other GREATER own)
    set(rule "which is in a later layer")
  elseif((own EQUAL specs OR own EQUAL references) AND other GREATER 0 AND other LESS specs)
    set(rule "but specs and references use nothing of the system")
  elseif(other EQUAL references AND own GREATER references AND own LESS 9)
    set(rule "but only operations and graphs use references")
  elseif(own EQUAL operations AND other EQUAL operations AND NOT user STREQUAL used
         AND NOT "${user}>${used}" IN_LIST uses)
    set(rule "which is another operation's. Share it through ops/common/, or list the use")
  endif()
  if(rule)
    message(SEND_ERROR "${header} includes ${included}, ${rule}")
  endif()
endfunction()

# Follows the includes of `header`, which those in `chain` have led to. Only a public header's own
# -inl file may include it again.
function(check_header header chain)
  if(header IN_LIST chain)
    list(JOIN chain " > " text)
    message(FATAL_ERROR "${text} > ${header} is a cycle, which breaks the header-only mode")
  endif()
  get_property(checked GLOBAL PROPERTY "checked ${header}")
  if(checked)
    return()
  endif()
  string(REGEX REPLACE "(/calls)?-inl" "" declaring ${header})
  file(STRINGS "${LIBRARY_DIR}/${header}" lines REGEX "^ *# *include")
  foreach(line IN LISTS lines)
    if(line MATCHES "[\"<]safednn/([^\">]+)")
      set(included ${CMAKE_MATCH_1})
      check_include(${header} ${included})
      if(NOT included STREQUAL declaring)
        check_header(${included} "${chain};${header}")
      endif()
    elseif(line MATCHES "\\.h>" AND NOT line MATCHES "<(cu|nvrtc|library_types|dlpack|zip)"
           AND NOT header MATCHES "^detail/platform/")
      message(SEND_ERROR "${header} has ${line}, but only detail/platform/ uses the system's headers")
    endif()
  endforeach()
  set_property(GLOBAL PROPERTY "checked ${header}" ON)
endfunction()

file(GLOB_RECURSE headers RELATIVE "${LIBRARY_DIR}" "${LIBRARY_DIR}/*.hpp")
foreach(header IN LISTS headers)
  check_header(${header} "")
endforeach()
