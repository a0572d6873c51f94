# Each folder is one program, named after it.

add_custom_target(safednn_examples)
file(GLOB folders CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" *)
foreach(name IN LISTS folders)
  file(GLOB sources CONFIGURE_DEPENDS ${name}/*.cpp)
  if(sources)
    safednn_add_program(${name} ${sources})
    add_dependencies(safednn_examples ${name})
  endif()
endforeach()
