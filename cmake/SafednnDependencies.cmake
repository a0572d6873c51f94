# An installed dependency always wins. A missing one is downloaded, with no need for root.

set(SAFEDNN_MINIMUM_CUDNN 9.8)
set(SAFEDNN_DEPS_DIR "${PROJECT_SOURCE_DIR}/.deps")

function(_safednn_fetch name repository tag)
  if(NOT SAFEDNN_DOWNLOAD)
    message(FATAL_ERROR "${name} is not installed. Install it, or turn SAFEDNN_DOWNLOAD on.")
  endif()
  include(FetchContent)
  set(CMAKE_POLICY_DEFAULT_CMP0077 NEW)
  FetchContent_Declare(${name} GIT_REPOSITORY ${repository} GIT_TAG ${tag} GIT_SHALLOW ON ${ARGN})
  FetchContent_MakeAvailable(${name})
endfunction()

# Defines TARGET from the first of: the enclosing project, an installed package, .deps/, which the
# scripts fill, and FetchContent on GIT at TAG.
function(safednn_require_package name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "VERSION;TARGET;GIT;TAG" "")
  if(TARGET ${arg_TARGET})
    return()
  endif()
  set(search ${name} ${arg_VERSION} CONFIG PATHS "${SAFEDNN_DEPS_DIR}/usr" "${SAFEDNN_DEPS_DIR}/${name}")
  if(SAFEDNN_DOWNLOAD)
    find_package(${search} QUIET)
  else()
    find_package(${search} REQUIRED)
  endif()
  if(${name}_FOUND)
    message(STATUS "Found ${name} ${${name}_VERSION}: ${${name}_DIR}")
    return()
  endif()

  # safednn's installed package needs GSL's beside it.
  set(GSL_INSTALL ${SAFEDNN_INSTALL})
  _safednn_fetch(${name} ${arg_GIT} ${arg_TAG})

  # As with an installed package, its headers are not held to this project's warnings.
  get_target_property(target ${arg_TARGET} ALIASED_TARGET)
  set_property(TARGET ${target} PROPERTY INTERFACE_SYSTEM_INCLUDE_DIRECTORIES
               "$<TARGET_PROPERTY:${target},INTERFACE_INCLUDE_DIRECTORIES>")
endfunction()

# Defines protozero::protozero, from the same places. It has no CMake package, and is only headers.
function(safednn_require_protozero)
  if(TARGET protozero::protozero)
    return()
  endif()
  find_path(PROTOZERO_INCLUDE_DIR protozero/pbf_reader.hpp PATHS "${SAFEDNN_DEPS_DIR}/usr/include")
  if(NOT PROTOZERO_INCLUDE_DIR)
    # That folder has no CMakeLists.txt, so its tests and tools are not added.
    _safednn_fetch(protozero https://github.com/mapbox/protozero.git v1.8.1 SOURCE_SUBDIR include)
    FetchContent_GetProperties(protozero)
    set(PROTOZERO_INCLUDE_DIR "${protozero_SOURCE_DIR}/include")
  endif()
  add_library(protozero::protozero INTERFACE IMPORTED)
  target_include_directories(protozero::protozero INTERFACE "${PROTOZERO_INCLUDE_DIR}")
endfunction()

# Defines libzip::zip, from the same places. Debian's CMake package fails without libzip's tools.
function(safednn_require_libzip)
  if(WIN32 AND NOT TARGET libzip::zip)
    find_package(libzip CONFIG QUIET)
  endif()
  if(TARGET libzip::zip)
    return()
  endif()
  find_path(LIBZIP_INCLUDE_DIR zipconf.h PATHS "${SAFEDNN_DEPS_DIR}/usr/include")
  find_library(LIBZIP_LIBRARY zip PATHS "${SAFEDNN_DEPS_DIR}/usr/lib/${CMAKE_LIBRARY_ARCHITECTURE}")
  if(LIBZIP_INCLUDE_DIR AND LIBZIP_LIBRARY)
    add_library(libzip::zip INTERFACE IMPORTED)
    target_include_directories(libzip::zip INTERFACE "${LIBZIP_INCLUDE_DIR}")
    target_link_libraries(libzip::zip INTERFACE "${LIBZIP_LIBRARY}")
    # The machine that bin/ is copied to may lack it.
    file(COPY "${LIBZIP_LIBRARY}" DESTINATION "${SAFEDNN_BIN_DIR}" FOLLOW_SYMLINK_CHAIN)
    return()
  endif()
  foreach(part SHARED_LIBS TOOLS REGRESS OSSFUZZ EXAMPLES DOC)
    set(BUILD_${part} OFF)
  endforeach()
  set(LIBZIP_DO_INSTALL OFF)
  _safednn_fetch(libzip https://github.com/nih-at/libzip.git v1.11.4)
endfunction()

# Defines CUDNN::cudnn. A checkout on a machine with no usable cuDNN gets NVIDIA's wheel in .deps/.
function(safednn_require_cudnn)
  if(SAFEDNN_DOWNLOAD AND PROJECT_IS_TOP_LEVEL AND NOT CUDNN_ROOT AND NOT DEFINED ENV{CUDNN_ROOT}
     AND NOT WIN32)
    find_package(CUDNN ${SAFEDNN_MINIMUM_CUDNN} QUIET)
    if(NOT CUDNN_FOUND)
      set(wheel nvidia-cudnn-cu${CUDAToolkit_VERSION_MAJOR})
      set(folder "${SAFEDNN_DEPS_DIR}/${wheel}")
      if(NOT EXISTS "${folder}/nvidia/cudnn")
        message(STATUS "No cuDNN ${SAFEDNN_MINIMUM_CUDNN} or later: downloading ${wheel}")
        execute_process(COMMAND python3 -m pip install --quiet --no-deps --only-binary :all:
                                --target "${folder}" "${wheel}==9.19.*")
      endif()
      set(CUDNN_ROOT "${folder}")
    endif()
  endif()
  find_package(CUDNN ${SAFEDNN_MINIMUM_CUDNN} REQUIRED)
endfunction()
