#pragma once

// The index of a checkpoint in several files, its shards:
// {"metadata": {"total_size": 8}, "weight_map": {"w": "model-00001-of-00002.safetensors"}}

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <filesystem>
#include <functional>
#include <map>
#include <nlohmann/json.hpp>
#include <string>
#include <utility>

#include "safednn/core/error.hpp"
#include "safednn/detail/io/file_signatures.hpp"
#include "safednn/detail/io/json_events.hpp"
#include "safednn/detail/io/safetensors_entry.hpp"
#include "safednn/detail/io/safetensors_header.hpp"
#include "safednn/detail/platform/file.hpp"

namespace safednn::detail {

/// Each tensor's shard, as a path from the index's folder.
using SafetensorsIndex = std::map<std::string, std::string, std::less<>>;

/// Takes the `weight_map` from nlohmann-json's events, and keeps nothing else.
class SafetensorsIndexParser {
 public:
  [[nodiscard]] static SafetensorsIndex parse(std::string text) {
    SafetensorsIndexParser parser;
    send_json_events(text, parser);
    require<FileError>(!parser.index_.empty(), [] {
      return "it has no weight_map that lists tensors. Open model.safetensors.index.json, or a "
             ".safetensors file.";
    });
    return std::move(parser.index_);
  }

  // The events. Each returns true, or throws.

  bool start_object(std::size_t /*size*/) { return (depth_ < 2 || ignore()) && descend(); }
  bool start_array(std::size_t /*size*/) { return ignore() && descend(); }
  bool end_object() { return ascend(); }
  bool end_array() { return ascend(); }

  bool key(std::string& text) {
    if (depth_ == 1) in_map_ = text == "weight_map";
    tensor_ = std::move(text);
    return true;
  }

  bool string(std::string& text) {
    if (!in_map_ || depth_ != 2) return ignore();
    const std::string shard = inside_folder(text, "the shards beside the index");
    require<FileError>(index_.emplace(tensor_, shard).first->second == shard, [&] {
      return message("it gives two files for tensor ", quoted_name(tensor_), ". Keep one.");
    });
    return true;
  }

  bool number_unsigned(std::uint64_t /*value*/) { return ignore(); }
  bool number_integer(std::int64_t /*value*/) { return ignore(); }
  bool number_float(double /*value*/, const std::string& /*text*/) { return ignore(); }
  bool boolean(bool /*value*/) { return ignore(); }
  bool null() { return ignore(); }
  bool binary(nlohmann::json::binary_t& /*bytes*/) { return ignore(); }

  static bool parse_error(std::size_t characters_read, const std::string& /*token*/,
                          const std::exception& /*error*/) {
    throw FileError(message("it stops being JSON in UTF-8 at its byte ", characters_read - 1,
                            ". Download or save it again."));
  }

 private:
  bool descend() noexcept {
    ++depth_;
    return true;
  }
  bool ascend() noexcept {
    --depth_;
    return true;
  }

  /// Passes over a value outside the map, and refuses it inside.
  [[nodiscard]] bool ignore() const {
    require<FileError>(!in_map_, [&] {
      return message("its weight_map must give a file's name for each tensor, but does not at ",
                     quoted_name(tensor_), ". Download or save it again.");
    });
    return true;
  }

  SafetensorsIndex index_;
  std::string tensor_;     // The latest key.
  std::size_t depth_ = 0;  // Brackets that are open.
  bool in_map_ = false;    // Whether the root's latest key is weight_map.
};

/// Use it inside `naming_file`.
inline SafetensorsIndex read_safetensors_index(const RandomAccessFile& file) {
  require<FileError>(file.size() <= safetensors_header_limit, [] {
    return message("it is longer than an index's limit of ", safetensors_header_limit,
                   " bytes. Check that it is the right file.");
  });
  std::string text = file.read_text(0, file.size());
  if (const char* const cause = explain_failed_download(text)) throw FileError(cause);
  return SafetensorsIndexParser::parse(std::move(text));
}

}  // namespace safednn::detail
