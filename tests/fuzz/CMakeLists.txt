# Only clang has libFuzzer, which brings main(). With any other compiler the targets do not link,
# and serve to give clang-tidy their flags.

add_custom_target(safednn_fuzzers)
file(GLOB fuzzers CONFIGURE_DEPENDS *_fuzzer.cpp)
foreach(source IN LISTS fuzzers)
  cmake_path(GET source STEM name)
  safednn_add_program(${name} HEADER_ONLY "${source}")
  target_compile_options(${name} PRIVATE $<$<CXX_COMPILER_ID:Clang>:-fsanitize=fuzzer>)
  target_link_options(${name} PRIVATE $<$<CXX_COMPILER_ID:Clang>:-fsanitize=fuzzer>)
  set_target_properties(${name} PROPERTIES EXCLUDE_FROM_ALL ON)
  add_dependencies(safednn_fuzzers ${name})
endforeach()
target_link_libraries(npz_fuzzer PRIVATE libzip::zip)
target_link_libraries(onnx_fuzzer PRIVATE protozero::protozero)
target_link_libraries(safetensors_fuzzer PRIVATE nlohmann_json::nlohmann_json)
