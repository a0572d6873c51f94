# The toolkit that scripts/cross.sh makes of NVIDIA's wheels, in CUDAToolkit_ROOT. CMake's own module
# needs nvcc.exe, and would link libraries that only MSVC can. MinGW links the DLL itself.

set(CUDAToolkit_INCLUDE_DIRS "${CUDAToolkit_ROOT}/include")
file(GLOB runtime "${CUDAToolkit_ROOT}/bin/cudart64_*.dll")
string(REGEX REPLACE ".*_([0-9]+)\\.dll" "\\1" CUDAToolkit_VERSION_MAJOR "${runtime}")

include(FindPackageHandleStandardArgs)
find_package_handle_standard_args(CUDAToolkit REQUIRED_VARS runtime VERSION_VAR CUDAToolkit_VERSION_MAJOR)

if(CUDAToolkit_FOUND AND NOT TARGET CUDA::cudart)
  add_library(CUDA::cudart SHARED IMPORTED)
  set_target_properties(CUDA::cudart PROPERTIES
    IMPORTED_LOCATION "${runtime}"
    IMPORTED_IMPLIB "${runtime}"
    INTERFACE_INCLUDE_DIRECTORIES "${CUDAToolkit_INCLUDE_DIRS}")
endif()
