# Finds cuDNN 9 as a system package, a tarball, a conda package or a pip wheel; on Windows,
# also where NVIDIA's installer puts it.
#
# Input:   CUDNN_ROOT (variable or environment), which is then the only place searched: a prefix
#          with include/ and lib/, or the folder that pip installed the wheel into.
# Output:  the target CUDNN::cudnn, CUDNN_FOUND, CUDNN_VERSION, CUDNN_INCLUDE_DIR, CUDNN_LIBRARY.

# Takes the headers and the library from one prefix, so that two installations are never mixed.
function(_cudnn_search)
  set(arch "${CMAKE_LIBRARY_ARCHITECTURE}")
  set(include_folders include include/${arch} nvidia/cudnn/include nvidia/cudnn_jit/include)
  set(library_folders lib lib64 lib/${arch} nvidia/cudnn/lib nvidia/cudnn_jit/lib lib/x64)
  foreach(prefix IN LISTS ARGN)
    cmake_path(ABSOLUTE_PATH prefix NORMALIZE)
    # NVIDIA's installer for Windows has folders such as include/13.0, one for each CUDA.
    file(GLOB cuda RELATIVE "${prefix}/include" "${prefix}/include/${CUDAToolkit_VERSION_MAJOR}.*")
    list(POP_BACK cuda cuda_version)
    find_path(cudnn_headers cudnn_version.h PATHS "${prefix}" NO_DEFAULT_PATH NO_CACHE
              PATH_SUFFIXES ${include_folders} include/${cuda_version})
    # A wheel has no libcudnn.so.
    find_library(cudnn_library NAMES libcudnn.so.9 cudnn PATHS "${prefix}" NO_DEFAULT_PATH NO_CACHE
                 PATH_SUFFIXES ${library_folders} lib/${cuda_version}/x64)
    if(MINGW AND NOT cudnn_library) # Nor has it a cudnn.lib, which MinGW can do without.
      unset(cudnn_library)
      find_file(cudnn_library cudnn64_9.dll PATHS "${prefix}" NO_DEFAULT_PATH NO_CACHE
                PATH_SUFFIXES bin nvidia/cudnn/bin)
    endif()
    if(cudnn_headers AND cudnn_library)
      set(CUDNN_INCLUDE_DIR "${cudnn_headers}" CACHE PATH "The folder of cudnn.h" FORCE)
      set(CUDNN_LIBRARY "${cudnn_library}" CACHE FILEPATH "The cuDNN library" FORCE)
      return()
    endif()
    unset(cudnn_headers)
    unset(cudnn_library)
  endforeach()
endfunction()

function(_cudnn_locate)
  if(NOT CUDNN_ROOT)
    set(CUDNN_ROOT "$ENV{CUDNN_ROOT}")
  endif()
  # A build folder keeps its cuDNN until it is given another root.
  if(CUDNN_ROOT AND DEFINED _CUDNN_SEARCHED_ROOT AND NOT CUDNN_ROOT STREQUAL _CUDNN_SEARCHED_ROOT)
    unset(CUDNN_INCLUDE_DIR CACHE)
    unset(CUDNN_LIBRARY CACHE)
  endif()
  set(_CUDNN_SEARCHED_ROOT "${CUDNN_ROOT}" CACHE INTERNAL "")

  if(EXISTS "${CUDNN_INCLUDE_DIR}/cudnn_version.h" AND EXISTS "${CUDNN_LIBRARY}")
    return()
  endif()
  unset(CUDNN_INCLUDE_DIR CACHE)
  unset(CUDNN_LIBRARY CACHE)
  if(CUDNN_ROOT)
    _cudnn_search(${CUDNN_ROOT})
    return()
  endif()

  file(TO_CMAKE_PATH "$ENV{CMAKE_PREFIX_PATH}" environment_prefixes)
  if(CUDAToolkit_BIN_DIR)
    cmake_path(GET CUDAToolkit_BIN_DIR PARENT_PATH toolkit)
  endif()
  set(installed "")
  set(conda $ENV{CONDA_PREFIX})
  if(WIN32)
    list(TRANSFORM conda APPEND /Library)
    file(TO_CMAKE_PATH "$ENV{ProgramFiles}" programs)
    file(GLOB installed "${programs}/NVIDIA/CUDNN/v9.*")
    list(SORT installed COMPARE NATURAL ORDER DESCENDING)
  endif()
  _cudnn_search(${CMAKE_PREFIX_PATH} ${environment_prefixes} ${conda} ${toolkit} ${installed}
                ${CMAKE_SYSTEM_PREFIX_PATH})
  if(NOT CUDNN_LIBRARY)
    execute_process(COMMAND python3 -c "import nvidia.cudnn as m; print(*m.__path__, sep=';')"
                    OUTPUT_VARIABLE wheels OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
    _cudnn_search(${wheels})
  endif()
endfunction()

_cudnn_locate()

unset(CUDNN_VERSION)
if(CUDNN_INCLUDE_DIR)
  file(STRINGS "${CUDNN_INCLUDE_DIR}/cudnn_version.h" CUDNN_VERSION
       REGEX "^#define CUDNN_(MAJOR|MINOR|PATCHLEVEL) +[0-9]+")
  string(REGEX MATCHALL "[0-9]+" CUDNN_VERSION "${CUDNN_VERSION}")
  list(JOIN CUDNN_VERSION . CUDNN_VERSION)
endif()

include(FindPackageHandleStandardArgs)
find_package_handle_standard_args(CUDNN
  REQUIRED_VARS CUDNN_LIBRARY CUDNN_INCLUDE_DIR
  VERSION_VAR CUDNN_VERSION
  REASON_FAILURE_MESSAGE "Set CUDNN_ROOT to the folder that holds cuDNN's include/ and lib/.")
mark_as_advanced(CUDNN_INCLUDE_DIR CUDNN_LIBRARY)

if(CUDNN_FOUND AND NOT TARGET CUDNN::cudnn)
  if(WIN32)
    add_library(CUDNN::cudnn UNKNOWN IMPORTED) # Only what is linked: the DLLs are found on PATH.
  else()
    add_library(CUDNN::cudnn SHARED IMPORTED)
  endif()
  set_target_properties(CUDNN::cudnn PROPERTIES
    IMPORTED_LOCATION "${CUDNN_LIBRARY}"
    IMPORTED_SONAME libcudnn.so.9
    INTERFACE_INCLUDE_DIRECTORIES "${CUDNN_INCLUDE_DIR}")
endif()
