#pragma once

// The file of a plan cache. docs/cache-format.md specifies the format.

#include <algorithm>
#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>

#include "safednn/detail/core/hash.hpp"
#include "safednn/detail/core/text.hpp"
#include "safednn/detail/platform/file.hpp"
#include "safednn/detail/platform/locked_file.hpp"
#include "safednn/detail/platform/paths.hpp"

namespace safednn::detail {

/// Keys and values, one pair to a checksummed line, in a file that is only ever appended to. Any
/// number of processes may use one file, but one object serves one thread at a time. It keeps an
/// index in memory, and neither the values nor the open file. Use it inside `naming_file`.
///
/// A lock keeps readers from half-written lines, and makes a look-up and an append one step. Where
/// the file system has no locks, the checksums still keep every entry whole or missing.
class EntryFile {
 public:
  static constexpr std::string_view title = "safednn plan cache, format ";
  static constexpr std::string_view format = "1";
  static constexpr std::size_t longest_line = std::size_t{64} << 20U;

  /// Thrown for a file that holds something else or that others can write. It is left as it is.
  struct Foreign : FileError {
    using FileError::FileError;
  };

  /// `path` is absolute. Unless the file is `vouched_for`, each use checks who can write it.
  explicit EntryFile(std::filesystem::path path, bool vouched_for = false)
      : path_(std::move(path)), vouched_for_(vouched_for) {}

  [[nodiscard]] const std::filesystem::path& path() const noexcept { return path_; }

  /// As of the last call.
  [[nodiscard]] std::size_t size() const noexcept { return index_.size(); }
  [[nodiscard]] std::size_t damaged() const noexcept { return damaged_; }
  [[nodiscard]] bool had(std::string_view key) const {
    return index_.count(Hash().add(essence(escaped(key))).value()) > 0;
  }

  /// Reads what has been appended since the last call. A missing file has no entries.
  void refresh() { static_cast<void>(find({})); }

  [[nodiscard]] std::optional<std::string> find(std::string_view key) {
    refuse(other_writer_on_the_way(path_));
    if (is_missing(path_)) {
      forget();
      return std::nullopt;
    }
    return look_up(LockedFile(path_, LockedFile::Mode::read), escaped(key));
  }

  /// Adds the entry. If `key` has one, then unless told to `replace` it, returns that instead.
  std::optional<std::string> put(std::string_view key, std::string_view value, bool replace) {
    refuse(other_writer_on_the_way(path_));
    create_private_folder(path_.parent_path());
    const LockedFile file(path_, LockedFile::Mode::append);
    const std::string stored_key = escaped(key);
    std::optional<std::string> earlier = look_up(file, stored_key);
    if (earlier && !replace) return earlier;

    const std::string entry = stored_key + '\t' + escaped(value);
    require<FileError>(entry.size() < longest_line - checksum_size, [&] {
      return message("an entry of ", entry.size(), " bytes is over the limit of ", longest_line,
                     '.');
    });
    if (header_found_ == 0) file.allow_owner();
    // The first line break parts the entry from any that a killed process left unfinished.
    file.append(header().substr(header_found_) + '\n' + Hash().add(entry).text() + ' ' + entry +
                '\n');
    catch_up(file);
    return std::nullopt;
  }

 private:
  static constexpr std::size_t checksum_size = 17;  // With its space.

  struct Line {
    std::size_t offset;
    std::size_t size;
  };

  static std::string header() { return message(title, format); }

  void refuse(const std::optional<std::string>& writer) {
    if (!writer || vouched_for_) return;
    forget();
    throw Foreign(message("it holds GPU code that will be run, but ", *writer,
                          ", or vouch for its writers with PlanCache::Trust::all_writers."));
  }

  static constexpr std::string_view special{"\\\t\n\r\0", 5};
  static constexpr std::string_view letters = "\\tnr0";

  static std::string escaped(std::string_view text) {
    std::string result;
    for (const char byte : text) {
      const std::size_t i = byte > '\r' && byte != '\\' ? special.npos : special.find(byte);
      if (i != special.npos) result += '\\';
      result += i != special.npos ? letters[i] : byte;
    }
    return result;
  }

  static std::string unescaped(std::string_view text) {
    std::string result;
    while (!text.empty()) {
      result += take_field(text, '\\');
      const std::size_t i = text.empty() ? letters.npos : letters.find(text.front());
      if (i == letters.npos) continue;
      result += special[i];
      text.remove_prefix(1);
    }
    return result;
  }

  /// What two keys must share to match: all but the operands that the library lays out for itself,
  /// a `Saved` and a generator's state. Those change between versions, and the spec implies them.
  static std::string essence(std::string_view key) {
    if (!starts_with(key, "plan on ")) return std::string(key);
    std::string result;
    while (!key.empty()) {
      const std::string_view word = take_field(key, ' ');
      std::string_view rest = word;
      if (take_prefix(rest, "uint8_t[")) {
        rest.remove_prefix(std::min(rest.size(), rest.find_first_not_of("0123456789")));
      } else if (!take_prefix(rest, "int64_t[2")) {
        rest = {};
      }
      if (take_prefix(rest, "]@16")) {
        result += rest;
      } else {
        result.append(1, ' ').append(word);
      }
    }
    return result;
  }

  /// The hash of the essence of the key of a line that is whole.
  static std::optional<std::uint64_t> verified(std::string_view line) {
    const std::size_t tab = line.find('\t');
    if (tab == line.npos || tab < checksum_size) return std::nullopt;
    std::string_view entry = line.substr(checksum_size);
    if (!starts_with(line, Hash().add(entry).text() + ' ')) return std::nullopt;
    return Hash().add(essence(take_field(entry, '\t'))).value();
  }

  std::optional<std::string> look_up(const LockedFile& file, const std::string& key) {
    const std::string wanted = essence(key);
    for (int attempt = 0; attempt < 2; ++attempt) {
      catch_up(file);
      const auto found = index_.find(Hash().add(wanted).value());
      if (found == index_.end()) break;
      const std::string line = file.read(found->second.offset, found->second.size);
      if (verified(line) == found->first) {
        std::string_view entry = std::string_view(line).substr(checksum_size);
        if (essence(take_field(entry, '\t')) != wanted) break;
        return unescaped(entry);
      }
      forget();  // Something has rewritten the file in place.
    }
    return std::nullopt;
  }

  void forget() noexcept {
    index_.clear();
    scanned_ = header_found_ = damaged_ = 0;
  }

  void catch_up(const LockedFile& file) {
    const LockedFile::Facts facts = file.facts();
    require<Foreign>(!facts.not_a_file, [&] { return *facts.not_a_file; });
    refuse(facts.other_writer);  // One may have appeared since the path was checked.
    const std::size_t size = facts.size;
    // A new file may get the number of a deleted one, so its last known bytes are compared too.
    if (std::exchange(identity_, facts.identity) != facts.identity || ending(file) != ending_)
      forget();
    if (scanned_ < size && last_line_grew(file)) forget();
    if (scanned_ == 0) read_header(file);
    if (scanned_ == 0 || scanned_ == size) return;
    scan(file, size);
  }

  /// A writer that takes no lock, such as `cp`, may have been seen in the middle of a line.
  [[nodiscard]] bool last_line_grew(const LockedFile& file) const {
    return !ending_.empty() && ending_.back() != '\n' && file.read(scanned_, 1) != "\n";
  }

  [[nodiscard]] std::string ending(const LockedFile& file) const {
    const std::size_t size = std::min<std::size_t>(scanned_, 256);
    return file.read(scanned_ - size, size);
  }

  /// A file that ends within the header is a cache whose first writer was killed.
  void read_header(const LockedFile& file) {
    const std::string start = file.read(0, 64);
    std::string_view rest = start;
    take_prefix(rest, byte_order_mark);
    if (starts_with(header(), rest)) {
      header_found_ = rest.size();
      return;
    }
    require<Foreign>(take_prefix(rest, title), [] {
      return "it is not a plan cache, and was left as it is. Name another file.";
    });
    const std::string_view version = rest.substr(0, rest.find_first_of("\r\n"));
    require<Foreign>(version == format, [&] {
      return message("it has format ", version, ", but this safednn knows only format ", format,
                     ". Update safednn, or name another file.");
    });
    header_found_ = header().size();
    scanned_ = start.size() - rest.size() + version.size();
    ending_ = ending(file);
  }

  void scan(const LockedFile& file, std::size_t end) {
    constexpr std::size_t piece = std::size_t{1} << 20U;
    std::string line;  // Stops growing once it is too long to be an entry.
    std::size_t position = scanned_;
    while (position < end) {
      const std::string text = file.read(position, std::min(piece, end - position));
      if (text.empty()) break;
      for (std::string_view rest = text; !rest.empty();) {
        const std::size_t before = rest.size();
        const std::string_view part = take_field(rest, '\n');
        if (line.size() <= longest_line) line += part;
        position += before - rest.size();
        if (part.size() == before && position < end) continue;
        note(line);
        line.clear();
        scanned_ = position;
      }
    }
    ending_ = ending(file);
  }

  /// The line starts at `scanned_`. A later entry supersedes an earlier one.
  void note(std::string_view line) {
    if (!line.empty() && line.back() == '\r') line.remove_suffix(1);
    if (line.empty()) return;
    if (const auto key = verified(line)) {
      index_[*key] = {scanned_, line.size()};
    } else {
      ++damaged_;
    }
  }

  std::filesystem::path path_;
  bool vouched_for_;
  std::unordered_map<std::uint64_t, Line> index_;
  std::uint64_t identity_ = 0;
  std::size_t header_found_ = 0;  // Bytes of it.
  std::size_t scanned_ = 0;
  std::string ending_;  // The bytes before `scanned_`.
  std::size_t damaged_ = 0;
};

}  // namespace safednn::detail
