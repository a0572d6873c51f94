#pragma once

// An .npz file is a zip archive with a member NAME.npy for each array.

#include <cstddef>
#include <filesystem>
#include <functional>
#include <gsl/span>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "safednn/core/data_type.hpp"
#include "safednn/core/error.hpp"
#include "safednn/core/function_ref.hpp"
#include "safednn/core/shape.hpp"
#include "safednn/detail/core/text.hpp"
#include "safednn/detail/io/file_signatures.hpp"
#include "safednn/detail/io/nearest_names.hpp"
#include "safednn/detail/io/npy_header.hpp"
#include "safednn/detail/io/npy_reader.hpp"
#include "safednn/detail/io/zip_archive.hpp"
#include "safednn/detail/io/zip_member.hpp"
#include "safednn/detail/platform/file.hpp"

namespace safednn::detail {

/// What a file that starts with `bytes` is, given that it is no zip archive, and the fix.
[[SAFEDNN_COLD]] inline std::string explain_not_npz(std::string_view bytes) {
  if (bytes.empty()) return "it is empty. Copy or save it again.";
  if (starts_with(bytes, npy_magic)) return "it is a .npy file. Read it with load_npy.";
  if (is_gzip(bytes)) return "it is compressed with gzip. Run gunzip on it.";
  if (bytes.find("\"data_offsets\"") != std::string_view::npos) {
    return "it is a safetensors file. Read it with sd::Safetensors.";
  }
  if (const char* const cause = explain_failed_download(bytes)) return cause;
  return message("it starts with ", excerpt(bytes), ", but an .npz file is a zip archive, which ",
                 "starts with \"PK\". Check the path, or save the arrays with np.savez.");
}

/// Reads `member` up to its first element. Throws `FileError` unless the rest is the size of those,
/// where their type is known. So no more is ever inflated than the shape asks for.
inline NpyFields read_npz_fields(ZipMember& member) {
  NpyFields fields = read_npy_fields(member);
  if (find_npy_type(fields.descr) == nullptr) return fields;
  const NpyHeader header = numeric_header(fields);
  require_npy_data(header, member.remaining());
  require<FileError>(member.remaining() == data_size(header), [&] {
    return message("it has ", member.remaining() - data_size(header), " byte(s) after its last ",
                   "element. Save it again with np.savez.");
  });
  return fields;
}

/// An open .npz file, which any number of threads may read. Construct it inside `naming_file`.
class NpzReader {
 public:
  explicit NpzReader(const std::filesystem::path& path)
      : path_(path), file_(path), archive_(file_) {
    const std::string start = file_.read_text(0, 1024);
    require<FileError>(is_zip(start), [&] { return explain_not_npz(start); });
    const std::vector<ZipEntry> entries = archive_.entries();
    constexpr std::string_view suffix = ".npy";
    for (const ZipEntry& entry : entries) {
      const std::size_t end = entry.name.rfind(suffix);
      if (end == std::string::npos || end + suffix.size() != entry.name.size()) continue;
      arrays_.insert_or_assign(entry.name.substr(0, end), entry);  // As in NumPy, the last wins.
    }
    require<FileError>(entries.empty() || !arrays_.empty(), [&] {
      return message("it is a zip archive with no .npy file, such as torch.save writes: its first ",
                     "is ", quoted_name(entries[0].name),
                     ". Load it in Python, and save the arrays with np.savez.");
    });
  }

  /// Sorted.
  [[nodiscard]] std::vector<std::string_view> names() const {
    std::vector<std::string_view> all;
    all.reserve(arrays_.size());
    for (const auto& array : arrays_) all.emplace_back(array.first);
    return all;
  }

  [[nodiscard]] bool contains(std::string_view name) const { return arrays_.count(name) > 0; }

  [[nodiscard]] NpyFields fields(std::string_view name) const {
    std::optional<NpyFields> found;
    with_member(name, [&](ZipMember& member) { found = read_npz_fields(member); });
    return std::move(*found);
  }

  /// `room_for` is told the shape, and returns where its values of `type` go.
  void read(std::string_view name, DataType type,
            FunctionRef<gsl::span<std::byte>(const Shape&)> room_for) const {
    with_member(name, [&](ZipMember& member) {
      const NpyHeader header = numeric_header(read_npz_fields(member));
      member.confirm_size();
      NpyReader(member, header, type).read(room_for(header.shape));
      member.finish();
    });
  }

 private:
  /// A `FileError` names the file and the array.
  void with_member(std::string_view name, FunctionRef<void(ZipMember&)> action) const {
    naming_file("read", path_, [&] {
      const auto array = arrays_.find(name);
      require<FileError>(array != arrays_.end(),
                         [&] { return explain_missing("array", name, names()); });
      try {
        archive_.with_handle([&](const ZipHandle& handle) {
          ZipMember member(handle, array->second);
          action(member);
        });
      } catch (const FileError& error) {
        throw FileError(message("array ", quoted_name(name), ": ", error.what()));
      }
    });
  }

  std::filesystem::path path_;
  RandomAccessFile file_;
  ZipArchive archive_;
  std::map<std::string, ZipEntry, std::less<>> arrays_;
};

}  // namespace safednn::detail
