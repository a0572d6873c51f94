# A relocatable package: the headers, the target, a config that finds the dependencies anew, and a
# pkg-config file.

include(CMakePackageConfigHelpers)
set(package_dir "${CMAKE_INSTALL_DATADIR}/cmake/safednn")

configure_file(cmake/safednnConfig.cmake.in safednnConfig.cmake @ONLY)
write_basic_package_version_file(safednnConfigVersion.cmake
                                 COMPATIBILITY SameMinorVersion ARCH_INDEPENDENT)

install(DIRECTORY include/safednn TYPE INCLUDE)
install(TARGETS safednn EXPORT safednnTargets INCLUDES DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}")
install(EXPORT safednnTargets NAMESPACE safednn:: DESTINATION "${package_dir}")
install(FILES "${PROJECT_BINARY_DIR}/safednnConfig.cmake"
              "${PROJECT_BINARY_DIR}/safednnConfigVersion.cmake"
              cmake/FindCUDNN.cmake cmake/SafednnCompiled.cmake
        DESTINATION "${package_dir}")
install(FILES LICENSE TYPE DOC)

file(RELATIVE_PATH pkgconfig_to_include "${CMAKE_INSTALL_FULL_DATADIR}/pkgconfig"
     "${CMAKE_INSTALL_FULL_INCLUDEDIR}")
configure_file(cmake/safednn.pc.in safednn.pc @ONLY)
install(FILES "${PROJECT_BINARY_DIR}/safednn.pc" DESTINATION "${CMAKE_INSTALL_DATADIR}/pkgconfig")

# A GSL that was unpacked for this checkout is nowhere that a consumer would look, so it goes along.
cmake_path(IS_PREFIX SAFEDNN_DEPS_DIR "${Microsoft.GSL_DIR}" gsl_is_unpacked)
if(gsl_is_unpacked)
  file(RELATIVE_PATH gsl_package_dir "${SAFEDNN_DEPS_DIR}/usr" "${Microsoft.GSL_DIR}")
  install(DIRECTORY "${Microsoft.GSL_DIR}/" DESTINATION "${gsl_package_dir}")
  install(DIRECTORY "${SAFEDNN_DEPS_DIR}/usr/include/gsl" DESTINATION include)
  install(FILES "${SAFEDNN_DEPS_DIR}/usr/share/doc/libmsgsl-dev/copyright"
          TYPE DOC RENAME LICENSE.GSL OPTIONAL)
endif()

if(PROJECT_IS_TOP_LEVEL)
  # Nothing that is installed is compiled, so neither target waits for the tests to build.
  set(CMAKE_SKIP_INSTALL_ALL_DEPENDENCY ON)
  set(CMAKE_SKIP_PACKAGE_ALL_DEPENDENCY ON)
  set(CPACK_GENERATOR TGZ)
  set(CPACK_PACKAGE_FILE_NAME "safednn-${PROJECT_VERSION}")
  include(CPack)
  # A source archive would take in the build folders and the downloads. git archive makes one.
  file(REMOVE "${CPACK_SOURCE_OUTPUT_CONFIG_FILE}")
endif()
