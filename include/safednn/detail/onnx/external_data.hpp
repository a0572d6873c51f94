#pragma once

// The weights that a model keeps in other files.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <utility>

#include "safednn/detail/io/file_signatures.hpp"
#include "safednn/detail/platform/file.hpp"
#include "safednn/detail/platform/paths.hpp"

namespace safednn::detail::onnx {

/// A range within the file's size.
inline std::shared_ptr<const void> read_bytes(const RandomAccessFile& file, std::uint64_t offset,
                                              std::size_t size) {
  const std::shared_ptr<void> bytes(::operator new(size),
                                    [](void* all) { ::operator delete(all); });
  file.read(offset, {static_cast<std::byte*>(bytes.get()), size});
  return bytes;
}

class ExternalData {
 public:
  explicit ExternalData(std::filesystem::path model) : model_(std::move(model)) {}

  std::shared_ptr<const void> read(const std::string& location, std::uint64_t offset,
                                   std::size_t size) {
    const std::filesystem::path path =
        model_.parent_path() /
        path_from_utf8(inside_folder(location, "the weights beside the model"));
    return with_error_prefix(("its weights in " + quoted_name(location)).c_str(), [&] {
      const std::filesystem::path target = resolved_path(path);
      // Hugging Face's cache has links to both files, which lie together elsewhere.
      require<FileError>(
          is_inside(target, resolved_path(model_.parent_path() / ".")) ||
              target.parent_path() == resolved_path(model_).parent_path(),
          [] { return "it is a link that leads out of the model's folder. Copy the file there."; });
      Taken& taken = taken_[target];
      std::shared_ptr<const void>& bytes = taken.ranges[{offset, size}];
      if (bytes) return bytes;

      const RandomAccessFile file(target);
      require<FileError>(offset <= file.size() && size <= file.size() - offset, [&] {
        const char* const download = explain_failed_download(file.read_text(0, 64));
        return download != nullptr ? download
                                   : message("it has ", file.size(), " bytes, but a tensor takes ",
                                             size, " from byte ", offset,
                                             " on. Copy or export it again, with its model.");
      });
      require<FileError>((taken.total += size) <= file.size(), [] {
        return "the model's tensors overlap in it. Export the model again.";
      });
      return bytes = read_bytes(file, offset, size);
    });
  }

 private:
  struct Taken {
    std::map<std::pair<std::uint64_t, std::size_t>, std::shared_ptr<const void>> ranges;
    std::uint64_t total = 0;
  };

  static bool is_inside(const std::filesystem::path& path, const std::filesystem::path& folder) {
    return std::mismatch(folder.begin(), folder.end(), path.begin(), path.end()).first ==
           folder.end();
  }

  std::filesystem::path model_;
  std::map<std::filesystem::path, Taken> taken_;
};

}  // namespace safednn::detail::onnx
