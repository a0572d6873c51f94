file(GLOB sources CONFIGURE_DEPENDS *.cpp)
if(sources)
  safednn_add_program(safednn_bench ${sources})
endif()
