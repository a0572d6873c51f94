#pragma once

// A safetensors file is the length of a header in 8 little-endian bytes, that header, and the data.
// The header's tensors cover the data exactly once.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "safednn/core/error.hpp"
#include "safednn/detail/core/text.hpp"
#include "safednn/detail/io/file_signatures.hpp"
#include "safednn/detail/io/safetensors_entry.hpp"
#include "safednn/detail/io/safetensors_parser.hpp"
#include "safednn/detail/io/safetensors_type.hpp"
#include "safednn/detail/platform/file.hpp"

namespace safednn::detail {

inline constexpr std::size_t safetensors_length_size = 8;
inline constexpr std::uint64_t safetensors_header_limit = 100'000'000;  // The format's own.

/// What a text that starts with `bytes` is, and the fix.
[[SAFEDNN_COLD]] inline std::string explain_text_for_safetensors(std::string_view bytes) {
  if (const char* const cause = explain_failed_download(bytes)) return cause;
  if (bytes.find("\"weight_map\"") != std::string_view::npos) {
    return "it is the JSON index of a model in several files. Open it directly, under a name that "
           "ends in .json.";
  }
  return message("it is text that starts with ", excerpt(bytes),
                 ", not a safetensors file. Check the path, or download it again.");
}

/// What a file that starts with `bytes` is, given that it is no safetensors file, and the fix.
/// `length` is what it would give as the length of its header.
[[SAFEDNN_COLD]] inline std::string explain_not_safetensors(std::string_view bytes,
                                                            std::uint64_t length) {
  constexpr const char* convert = "Load it in Python, and save it with safetensors' save_file.";
  if (is_zip(bytes)) {
    return message(
        "it is a zip archive. Read an .npz with sd::Npz, from <safednn/io/npz.hpp>. If ",
        "torch.save wrote it, load it in Python, and save it with safetensors' save_file.");
  }
  if (is_pickle(bytes)) {
    return message("it is a Python pickle, such as an old PyTorch checkpoint. ", convert);
  }
  if (starts_with(bytes, "GGUF")) return message("it is a GGUF model. ", convert);
  if (starts_with(bytes, "\x89HDF")) return message("it is an HDF5 file. ", convert);
  if (starts_with(bytes, npy_magic)) return "it is a .npy file. Read it with load_npy.";
  if (is_gzip(bytes)) return "it is compressed with gzip. Run gunzip on it.";
  if (is_text(bytes)) return explain_text_for_safetensors(bytes);
  if (starts_with(bytes.substr(safetensors_length_size), "{")) {
    return message("its header claims to be ", length, " bytes long, over the limit of ",
                   safetensors_header_limit, ". Download it again, or save it as several files.");
  }
  return message("it starts with ", excerpt(bytes), ", but a safetensors file starts with a ",
                 "length of 8 bytes and a JSON object. Check the path, or download it again.");
}

/// Throws `FileError` unless the file starts like a safetensors file and holds all of its header.
inline std::size_t read_safetensors_header_length(const RandomAccessFile& file) {
  require<FileError>(file.size() > 0, [] { return "it is empty. Download or save it again."; });
  require<FileError>(file.size() > safetensors_length_size, [&] {
    return message("it is truncated: it ends before its header, after ", file.size(),
                   " byte(s). Download or save it again.");
  });
  const std::string start = file.read_text(0, 1024);
  std::uint64_t length = 0;
  for (std::size_t i = safetensors_length_size; i-- > 0;) {
    length = length * 256 + static_cast<unsigned char>(start[i]);
  }

  // There is no magic number, and a true length can look like another format's. So ask this first.
  const bool opens_object =
      start.find_first_of("{ \t\r\n", safetensors_length_size) == safetensors_length_size;
  require<FileError>(opens_object && length <= safetensors_header_limit,
                     [&] { return explain_not_safetensors(start, length); });
  const std::uint64_t present = file.size() - safetensors_length_size;
  require<FileError>(length <= present, [&] {
    return message("it is truncated inside its header, after ", present, " of ", length,
                   " bytes. Download or save it again.");
  });
  return length;
}

/// Throws `FileError` unless the offsets of `entry` span its elements. Those of a type that is
/// newer than this reader are taken on trust.
inline void require_matching_size(const SafetensorsEntry& entry) {
  const auto refuse = [&](const std::string& cause) {
    refuse_damaged_header("tensor ", quoted_name(entry.name), " has the data_offsets [",
                          entry.begin, ',', entry.end, "], ", cause);
  };
  if (entry.end < entry.begin) refuse("which run backwards");
  const SafetensorsType* const type = find_safetensors_type(entry.type);
  if (type == nullptr) return;

  const auto refuse_size = [&](const std::string& size) {
    refuse(message("which span ", entry.end - entry.begin, " bytes, but shape ", entry.shape.text(),
                   " of ", type->name, " takes ", size));
  };
  const std::uint64_t count = entry.shape.element_count();
  if (count > std::numeric_limits<std::uint64_t>::max() / type->bits) {
    refuse_size("more than a file can hold");
  }
  const std::uint64_t bits = count * type->bits;
  if (bits % 8 != 0) refuse_size(message(bits, " bits"));
  if (bits / 8 != entry.end - entry.begin) refuse_size(message(bits / 8));
}

/// Throws `FileError` unless each of `size` bytes of data belongs to exactly one entry.
inline void require_exact_cover(const std::vector<SafetensorsEntry>& entries, std::uint64_t size) {
  std::vector<const SafetensorsEntry*> by_offset;
  by_offset.reserve(entries.size());
  for (const SafetensorsEntry& entry : entries) by_offset.push_back(&entry);
  std::sort(by_offset.begin(), by_offset.end(), [](const auto* a, const auto* b) {
    return std::tie(a->begin, a->end, a) < std::tie(b->begin, b->end, b);
  });

  const auto placed = [](const SafetensorsEntry& entry) {
    return message("tensor ", quoted_name(entry.name), " at [", entry.begin, ',', entry.end, ']');
  };
  std::uint64_t covered = 0;
  for (std::size_t i = 0; i < by_offset.size(); ++i) {
    const SafetensorsEntry& entry = *by_offset[i];
    if (entry.begin < covered) {
      refuse_damaged_header(placed(entry), " overlaps ", placed(*by_offset[i - 1]));
    }
    if (entry.begin > covered) {
      refuse_damaged_header("it leaves a hole of ", entry.begin - covered, " byte(s) before ",
                            placed(entry));
    }
    covered = entry.end;
  }
  require<FileError>(covered <= size, [&] {
    return message("it is truncated: its tensors take ", covered, " bytes, but only ", size,
                   " follow the header. Download or save it again.");
  });
  require<FileError>(covered == size, [&] {
    return message("it ends with ", size - covered, " byte(s) that belong to no tensor. Download ",
                   "or save it again.");
  });
}

/// The header of `length` bytes, with its entries sorted by name. Throws `FileError` unless it
/// describes the rest of the file.
inline SafetensorsHeader read_safetensors_header(const RandomAccessFile& file, std::size_t length) {
  SafetensorsHeader header =
      SafetensorsParser::parse(file.read_text(safetensors_length_size, length));
  std::vector<SafetensorsEntry>& entries = header.entries;
  std::sort(entries.begin(), entries.end(),
            [](const auto& a, const auto& b) { return a.name < b.name; });
  const auto twin =
      std::adjacent_find(entries.begin(), entries.end(),
                         [](const auto& a, const auto& b) { return a.name == b.name; });
  if (twin != entries.end()) {
    refuse_damaged_header("it has tensor ", quoted_name(twin->name), " twice");
  }
  for (const SafetensorsEntry& entry : entries) require_matching_size(entry);
  require_exact_cover(entries, file.size() - safetensors_length_size - length);
  return header;
}

}  // namespace safednn::detail
