# How this project's own tests, examples and benchmarks are built. None of it reaches a consumer.

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "The build type" FORCE)
endif()
if(NOT CMAKE_CXX_STANDARD)
  set(CMAKE_CXX_STANDARD 17)
endif()
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)

if(SAFEDNN_SANITIZE AND SAFEDNN_SANITIZE_THREADS)
  message(FATAL_ERROR "ASan and TSan cannot share a program. Give SAFEDNN_SANITIZE and "
                      "SAFEDNN_SANITIZE_THREADS a build folder each.")
endif()

set(SAFEDNN_WARNINGS -Wall -Wextra -Wpedantic -Wconversion -Wshadow -Werror)
set(SAFEDNN_BIN_DIR "${PROJECT_BINARY_DIR}/bin")

function(safednn_use_own_flags name)
  target_compile_options(${name} PRIVATE "$<IF:$<COMPILE_LANGUAGE:CUDA>,-Werror=all-warnings,${SAFEDNN_WARNINGS}>")
  if(SAFEDNN_SANITIZE)
    set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer)
    target_compile_definitions(${name} PRIVATE _GLIBCXX_ASSERTIONS)
  elseif(SAFEDNN_SANITIZE_THREADS)
    set(sanitizers -fsanitize=thread)
  endif()
  target_compile_options(${name} PRIVATE ${sanitizers})
  target_link_options(${name} PRIVATE ${sanitizers})
endfunction()

if(PROJECT_IS_TOP_LEVEL AND NOT MSVC)
  safednn_use_own_flags(safednn_compiled)
  target_compile_options(safednn_compiled PRIVATE $<$<CONFIG:Release>:-O2>)
  if(SAFEDNN_SANITIZE) # The examples' tests run the host reference on whole images.
    target_compile_options(safednn_compiled PRIVATE -O1)
  endif()
  set_target_properties(safednn_compiled PROPERTIES CXX_STANDARD ${CMAKE_CXX_STANDARD} CXX_EXTENSIONS OFF)
endif()

# safednn_add_program(NAME [HEADER_ONLY] SOURCE...)
function(safednn_add_program name)
  cmake_parse_arguments(PARSE_ARGV 1 arg HEADER_ONLY "" "")
  add_executable(${name} ${arg_UNPARSED_ARGUMENTS})
  if(arg_HEADER_ONLY)
    target_link_libraries(${name} PRIVATE safednn::safednn)
  else()
    target_link_libraries(${name} PRIVATE safednn::compiled)
  endif()
  safednn_use_own_flags(${name})

  # The run path reaches the libraries that are loaded on first use. As a RUNPATH, it yields to
  # LD_LIBRARY_PATH, which is how another cuDNN is chosen at run time.
  cmake_path(GET CUDNN_LIBRARY PARENT_PATH cudnn_dir)
  set_target_properties(${name} PROPERTIES
    RUNTIME_OUTPUT_DIRECTORY "$<1:${SAFEDNN_BIN_DIR}>"
    BUILD_RPATH "${cudnn_dir};${CUDAToolkit_LIBRARY_DIR};$ORIGIN")
  if(NOT WIN32)
    target_link_options(${name} PRIVATE LINKER:--enable-new-dtags)
  endif()

  if(SAFEDNN_SANITIZE) # LeakSanitizer reports NVRTC's start-up allocations if cuDNN is the one to load it.
    target_link_libraries(${name} PRIVATE
      "-Wl,--push-state,--no-as-needed,${CUDA_nvrtc_LIBRARY},--pop-state")
  endif()
endfunction()
