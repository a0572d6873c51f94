#pragma once

// The JSON of a safetensors header:
// {"__metadata__": {"format": "pt"}, "w": {"dtype": "F32", "shape": [2], "data_offsets": [0, 8]}}

#include <algorithm>
#include <array>
#include <bitset>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <map>
#include <nlohmann/json.hpp>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "safednn/core/error.hpp"
#include "safednn/detail/io/file_signatures.hpp"
#include "safednn/detail/io/json_events.hpp"
#include "safednn/detail/io/safetensors_entry.hpp"

namespace safednn::detail {

struct SafetensorsHeader {
  std::vector<SafetensorsEntry> entries;
  std::map<std::string, std::string> metadata;
};

template <class... Pieces>
[[noreturn, SAFEDNN_COLD]] void refuse_damaged_header(const Pieces&... cause) {
  throw FileError(message("its header is damaged: ", cause..., ". Download or save it again."));
}

/// Builds the entries straight from nlohmann-json's events. A document would take many times the
/// header's size, and would hide a repeated key.
class SafetensorsParser {
 public:
  /// Checks the form of `text`, but not its numbers. The entries are in the order of the text.
  [[nodiscard]] static SafetensorsHeader parse(std::string text) {
    SafetensorsParser parser(text);
    send_json_events(text, parser);
    return std::move(parser.header_);
  }

  // The events. Each returns true, or throws.

  bool start_object(std::size_t /*size*/) {
    if (place_ == Place::start) return go(Place::root);
    if (place_ == Place::root) return go(in_metadata_ ? Place::metadata : Place::entry);
    return start_ignored("an object");
  }

  bool end_object() {
    if (ignored_depth_ > 0) return end_ignored();
    for (std::size_t field = 0; place_ == Place::entry && field < field_names.size(); ++field) {
      if (!seen_[field]) refuse_damaged_header(tensor(), " has no ", field_names[field]);
    }
    return go(Place::root);
  }

  bool start_array(std::size_t /*size*/) {
    if (!at_field(Field::shape) && !at_field(Field::offsets)) return start_ignored("a list");
    offset_count_ = 0;
    return go(Place::list);
  }

  bool end_array() {
    if (ignored_depth_ > 0) return end_ignored();
    if (field_ == Field::offsets && offset_count_ < 2) refuse("a shorter list");
    return go(Place::entry);
  }

  bool key(std::string& text) {
    if (ignored_depth_ > 0) return true;
    if (place_ == Place::root) {
      start_entry(std::move(text));
    } else if (place_ == Place::entry) {
      start_field(text);
    } else {
      metadata_key_ = std::move(text);
    }
    return true;
  }

  bool string(std::string& text) {
    if (place_ == Place::metadata) {
      if (!header_.metadata.emplace(metadata_key_, std::move(text)).second) {
        refuse_damaged_header("the metadata has ", quoted_name(metadata_key_), " twice");
      }
      return true;
    }
    if (!at_field(Field::type)) return ignore("a string");
    entry().type = std::move(text);
    return true;
  }

  bool number_unsigned(std::uint64_t value) {
    if (place_ != Place::list) return ignore("a number");
    if (field_ == Field::shape) {
      entry().shape.push_back(value);
    } else {
      if (++offset_count_ > 2) refuse("a longer list");
      (offset_count_ == 1 ? entry().begin : entry().end) = value;
    }
    return true;
  }

  bool number_integer(std::int64_t /*value*/) { return ignore("a negative number"); }
  bool number_float(double /*value*/, const std::string& text) {
    return is_ignored() || ignore("the number " + excerpt(text));
  }
  bool boolean(bool value) { return ignore(value ? "true" : "false"); }
  bool null() { return (place_ == Place::root && in_metadata_) || ignore("null"); }
  bool binary(nlohmann::json::binary_t& /*bytes*/) { return ignore("bytes"); }

  /// The library's own message quotes the whole token, however long.
  bool parse_error(std::size_t characters_read, const std::string& /*token*/,
                   const std::exception& /*error*/) {
    if (characters_read > text_.size()) refuse_damaged_header("its JSON ends too soon");
    const std::size_t shown = std::min<std::size_t>(characters_read, 32);
    refuse_damaged_header("it stops being JSON in UTF-8 at its byte ", characters_read - 1,
                          ", the last of ", excerpt(text_.substr(characters_read - shown, shown)));
  }

 private:
  enum class Place : std::uint8_t { start, root, metadata, entry, list };
  enum class Field : std::uint8_t { type, shape, offsets, unknown };
  static constexpr std::array<std::string_view, 3> field_names{"dtype", "shape", "data_offsets"};

  explicit SafetensorsParser(std::string_view text) noexcept : text_(text) {}

  bool go(Place place) noexcept {
    place_ = place;
    return true;
  }

  void start_entry(std::string name) {
    in_metadata_ = name == "__metadata__";
    if (in_metadata_) {
      if (std::exchange(has_metadata_, true)) refuse_damaged_header("it has __metadata__ twice");
    } else {
      header_.entries.emplace_back().name = std::move(name);
      seen_.reset();
    }
  }

  void start_field(std::string_view name) {
    const auto index = static_cast<std::size_t>(
        std::find(field_names.begin(), field_names.end(), name) - field_names.begin());
    field_ = static_cast<Field>(index);
    if (field_ == Field::unknown) return;
    if (seen_[index]) refuse_damaged_header(tensor(), " has ", name, " twice");
    seen_.set(index);
  }

  [[nodiscard]] bool at_field(Field field) const noexcept {
    return place_ == Place::entry && field_ == field;
  }
  [[nodiscard]] bool is_ignored() const noexcept { return at_field(Field::unknown); }

  /// Passes over a value of an unknown field, and refuses it anywhere else.
  [[nodiscard]] bool ignore(std::string_view found) const {
    if (!is_ignored()) refuse(found);
    return true;
  }
  bool start_ignored(std::string_view found) {
    ++ignored_depth_;
    return ignore(found);
  }
  bool end_ignored() noexcept {
    --ignored_depth_;
    return true;
  }

  SafetensorsEntry& entry() { return header_.entries.back(); }
  [[nodiscard]] std::string tensor() const {
    return "tensor " + quoted_name(header_.entries.back().name);
  }

  [[nodiscard]] std::string expectation() const {
    if (place_ == Place::start) return "an object";
    if (place_ == Place::metadata) return "a string for the metadata " + quoted_name(metadata_key_);
    if (place_ == Place::root) return "an object for " + (in_metadata_ ? "__metadata__" : tensor());
    if (field_ == Field::type) return "a string for the dtype of " + tensor();
    if (field_ == Field::shape) return "a list of whole numbers for the shape of " + tensor();
    return "a list of two whole numbers for the data_offsets of " + tensor();
  }

  [[noreturn, SAFEDNN_COLD]] void refuse(std::string_view found) const {
    refuse_damaged_header("expected ", expectation(), ", but found ", found);
  }

  std::string_view text_;
  SafetensorsHeader header_;
  Place place_ = Place::start;
  Field field_ = Field::unknown;
  std::bitset<field_names.size()> seen_;
  std::size_t offset_count_ = 0;
  std::size_t ignored_depth_ = 0;  // Brackets open inside an unknown field.
  bool in_metadata_ = false;       // Whether the root's latest key is __metadata__.
  bool has_metadata_ = false;
  std::string metadata_key_;
};

}  // namespace safednn::detail
