# The target safednn_reference: the public API's reference, in <build>/reference/.

find_program(SAFEDNN_DOXYGEN doxygen)
if(SAFEDNN_DOXYGEN)
  set(reference_dir "${PROJECT_BINARY_DIR}/reference")
  configure_file(docs/Doxyfile.in Doxyfile @ONLY)
  add_custom_target(safednn_reference
    COMMAND "${CMAKE_COMMAND}" -E rm -rf "${reference_dir}"
    COMMAND "${SAFEDNN_DOXYGEN}" Doxyfile
    VERBATIM)
else()
  add_custom_target(safednn_reference
    COMMAND "${CMAKE_COMMAND}" -E echo "There is no doxygen. Install it, or run scripts/reference."
    COMMAND "${CMAKE_COMMAND}" -E false
    VERBATIM)
endif()
