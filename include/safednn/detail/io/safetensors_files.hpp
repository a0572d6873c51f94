#pragma once

#include <algorithm>
#include <cstddef>
#include <filesystem>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "safednn/core/error.hpp"
#include "safednn/detail/io/nearest_names.hpp"
#include "safednn/detail/io/safetensors_index.hpp"
#include "safednn/detail/io/safetensors_reader.hpp"
#include "safednn/detail/platform/file.hpp"
#include "safednn/detail/platform/paths.hpp"

namespace safednn::detail {

/// The tensors of one safetensors file, or of all those that an index names.
class SafetensorsFiles {
 public:
  explicit SafetensorsFiles(std::filesystem::path path) : path_(std::move(path)) {
    if (path_.extension() != ".json") {
      open(path_, {}, {});
      return;
    }
    naming_file("read", path_,
                [&] { open_shards(read_safetensors_index(RandomAccessFile(path_))); });
  }

  /// Sorted.
  [[nodiscard]] std::vector<std::string_view> names() const {
    std::vector<std::string_view> all;
    all.reserve(tensors_.size());
    for (const Located& tensor : tensors_) all.push_back(tensor.name());
    return all;
  }

  [[nodiscard]] bool contains(std::string_view name) const { return find(name) != nullptr; }

  [[nodiscard]] std::map<std::string, std::string> metadata() const {
    std::map<std::string, std::string> all;
    for (const auto& [name, file] : files_)
      all.insert(file.header().metadata.begin(), file.header().metadata.end());
    return all;
  }

  /// Returns `action(file, entry)` for the tensor `name`. A `FileError` names both.
  template <class Action>
  auto with_entry(std::string_view name, const Action& action) const {
    const Located* const tensor = find(name);
    return naming_file("read", tensor != nullptr ? tensor->file->path() : path_, [&] {
      if (tensor == nullptr) throw FileError(explain_missing("tensor", name, names()));
      try {
        return action(*tensor->file, *tensor->entry);
      } catch (const FileError& error) {
        throw FileError(message("tensor ", quoted_name(name), ": ", error.what()));
      }
    });
  }

 private:
  struct Located {
    const SafetensorsReader* file;
    const SafetensorsEntry* entry;

    [[nodiscard]] std::string_view name() const { return entry->name; }
  };

  /// Takes in all the tensors of the file, but those that `index` puts in another shard.
  void open(const std::filesystem::path& path, const std::string& shard,
            const SafetensorsIndex& index) {
    naming_file("read", path, [&] {
      const SafetensorsReader& file = files_.try_emplace(shard, path).first->second;
      for (const SafetensorsEntry& entry : file.header().entries) {
        const auto listed = index.find(entry.name);
        if (listed == index.end() || listed->second == shard) tensors_.push_back({&file, &entry});
      }
    });
  }

  void open_shards(const SafetensorsIndex& index) {
    for (const auto& [name, shard] : index) {
      if (files_.count(shard) == 0) open(path_.parent_path() / path_from_utf8(shard), shard, index);
    }
    std::sort(tensors_.begin(), tensors_.end(),
              [](const Located& a, const Located& b) { return a.name() < b.name(); });
    for (const auto& listed : index) {
      require<FileError>(contains(listed.first), [&] {
        return message("it puts tensor ", quoted_name(listed.first), " in ",
                       quoted_name(listed.second), ", which lacks it. Download the index and the ",
                       "shards of one version.");
      });
    }
    const auto twin =
        std::adjacent_find(tensors_.begin(), tensors_.end(),
                           [](const Located& a, const Located& b) { return a.name() == b.name(); });
    require<FileError>(twin == tensors_.end(), [&] {
      return message("tensor ", quoted_name(twin->name()), " is in two shards, and not in the ",
                     "weight_map. Add it there, with the shard to use.");
    });
  }

  /// Null if there is no such tensor.
  [[nodiscard]] const Located* find(std::string_view name) const {
    const auto found = std::partition_point(tensors_.begin(), tensors_.end(),
                                            [&](const Located& one) { return one.name() < name; });
    return found != tensors_.end() && found->name() == name ? &*found : nullptr;
  }

  std::filesystem::path path_;
  std::map<std::string, SafetensorsReader> files_;  // By the name in the index.
  std::vector<Located> tensors_;                    // By name.
};

}  // namespace safednn::detail
