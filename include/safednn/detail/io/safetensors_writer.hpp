#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "safednn/core/function_ref.hpp"
#include "safednn/core/shape.hpp"
#include "safednn/detail/io/safetensors_type.hpp"
#include "safednn/detail/platform/file.hpp"
#include "safednn/detail/platform/output_file.hpp"

namespace safednn::detail {

struct TensorToSave {
  std::string name;
  DataType type;
  Shape shape;
};

/// With its length before it, and spaces after it up to a multiple of 8 bytes.
inline std::string safetensors_header(const std::vector<TensorToSave>& tensors,
                                      const std::map<std::string, std::string>& metadata) {
  nlohmann::json header{{"__metadata__", metadata}};
  std::int64_t offset = 0;
  for (const TensorToSave& one : tensors) {
    require<FileError>(!header.contains(one.name), [&] {
      return message("the format keeps the name ", one.name, " for itself. Rename the tensor.");
    });
    const std::int64_t end = offset + one.shape.element_count() * Integer(size_of(one.type));
    header[one.name] = {{"dtype", safetensors_name(one.type)},
                        {"shape", std::vector<std::int64_t>(one.shape.begin(), one.shape.end())},
                        {"data_offsets", {offset, end}}};
    offset = end;
  }
  std::string text;
  try {
    text = header.dump();
  } catch (const nlohmann::json::type_error&) {
    throw FileError("the name of a tensor is not UTF-8. Rename it.");
  }
  text.resize(round_up<std::size_t>(text.size(), 8), ' ');
  const std::uint64_t length = text.size();
  return std::string(reinterpret_cast<const char*>(&length), sizeof length) + text;
}

/// Replaces the file only once all of it is written. `write` adds one tensor's elements, in
/// row-major order.
inline void write_safetensors(const std::filesystem::path& path, std::vector<TensorToSave> tensors,
                              const std::map<std::string, std::string>& metadata,
                              FunctionRef<void(const TensorToSave&, OutputFile&)> write) {
  // Each then starts at a multiple of its elements' size, for readers that map the file.
  std::stable_sort(tensors.begin(), tensors.end(),
                   [](const TensorToSave& a, const TensorToSave& b) {
                     return size_of(a.type) > size_of(b.type);
                   });
  naming_file("write", path, [&] {
    const std::string header = safetensors_header(tensors, metadata);
    OutputFile file(path);
    file.write_text(header);
    for (const TensorToSave& one : tensors) write(one, file);
    file.commit();
  });
}

}  // namespace safednn::detail
