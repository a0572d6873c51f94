# The target safednn::compiled: safednn::safednn, with the library's definitions compiled once. It
# is built in the project that links it, so there is no binary to match with a compiler or a cuDNN.

if(CMAKE_CXX_COMPILER_LOADED AND NOT TARGET safednn_compiled)
  set(safednn_source "${CMAKE_CURRENT_BINARY_DIR}/safednn_implementation.cpp")
  file(CONFIGURE OUTPUT "${safednn_source}" CONTENT "#include <safednn/implementation.hpp>\n")
  add_library(safednn_compiled STATIC EXCLUDE_FROM_ALL "${safednn_source}")
  add_library(safednn::compiled ALIAS safednn_compiled)
  unset(safednn_source)

  target_link_libraries(safednn_compiled PUBLIC safednn::safednn)
  target_compile_definitions(safednn_compiled PUBLIC SAFEDNN_SEPARATE_COMPILATION)

  # It may go into a shared library, and its functions may still be inlined into each other.
  set_target_properties(safednn_compiled PROPERTIES POSITION_INDEPENDENT_CODE ON)
  target_compile_options(safednn_compiled PRIVATE $<$<CXX_COMPILER_ID:GNU>:-fno-semantic-interposition>)

  # Unoptimised, it has more names than MinGW's assembler can write.
  if(MINGW)
    target_compile_options(safednn_compiled PRIVATE $<$<OR:$<CONFIG:Debug>,$<CONFIG:>>:-Og>)
  endif()
endif()
