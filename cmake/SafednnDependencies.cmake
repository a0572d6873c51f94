# An installed dependency always wins. A missing one is downloaded, with no need for root.

set(SAFEDNN_MINIMUM_CUDNN 9.8)
set(SAFEDNN_DEPS_DIR "${PROJECT_SOURCE_DIR}/.deps")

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

  include(FetchContent)
  # safednn's installed package needs GSL's beside it.
  set(GSL_INSTALL ${SAFEDNN_INSTALL})
  set(CMAKE_POLICY_DEFAULT_CMP0077 NEW)
  FetchContent_Declare(${name} GIT_REPOSITORY ${arg_GIT} GIT_TAG ${arg_TAG} GIT_SHALLOW ON)
  FetchContent_MakeAvailable(${name})

  # As with an installed package, its headers are not held to this project's warnings.
  get_target_property(target ${arg_TARGET} ALIASED_TARGET)
  set_property(TARGET ${target} PROPERTY INTERFACE_SYSTEM_INCLUDE_DIRECTORIES
               "$<TARGET_PROPERTY:${target},INTERFACE_INCLUDE_DIRECTORIES>")
endfunction()

# Defines CUDNN::cudnn. A checkout on a machine with no usable cuDNN gets NVIDIA's wheel in .deps/.
function(safednn_require_cudnn)
  if(SAFEDNN_DOWNLOAD AND PROJECT_IS_TOP_LEVEL AND NOT CUDNN_ROOT AND NOT DEFINED ENV{CUDNN_ROOT})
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
