#pragma once

#include <filesystem>

#include "safednn/detail/onnx/masked_assignment.hpp"
#include "safednn/detail/onnx/program.hpp"
#include "safednn/detail/onnx/reader.hpp"
#include "safednn/detail/platform/file.hpp"

namespace safednn::detail::onnx {

inline Program read_program(const std::filesystem::path& path) {
  Program program = naming_file("read", path, [&] { return Linker::link(Reader::read(path)); });
  recognise_masked_assignments(program);
  program.drop_unneeded();
  return program;
}

}  // namespace safednn::detail::onnx
