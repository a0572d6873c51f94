# Fails if a header in a folder of LIBRARY_DIR includes one from a later folder.

cmake_minimum_required(VERSION 3.22)

set(layers core io specs reference cuda kernels descriptors backend planning ops graph interop)

file(GLOB_RECURSE headers RELATIVE "${LIBRARY_DIR}" "${LIBRARY_DIR}/*.hpp")
list(FILTER headers INCLUDE REGEX /)
foreach(header IN LISTS headers)
  string(REGEX MATCH "^[^/]+" layer "${header}")
  list(FIND layers ${layer} position)
  if(position EQUAL -1)
    message(SEND_ERROR "${header}: give ${layer}/ a place in ${CMAKE_CURRENT_LIST_FILE}")
    continue()
  endif()
  math(EXPR count "${position} + 1")
  list(SUBLIST layers 0 ${count} allowed)
  list(JOIN allowed | allowed)

  file(STRINGS "${LIBRARY_DIR}/${header}" includes REGEX "^ *# *include *(\"|<safednn/)")
  list(FILTER includes EXCLUDE REGEX "[\"<]safednn/(${allowed})/")
  foreach(line IN LISTS includes)
    message(SEND_ERROR "${header} may include only safednn/(${allowed})/, but has ${line}")
  endforeach()
endforeach()
