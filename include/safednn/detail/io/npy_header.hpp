#pragma once

// A .npy file is the magic string, two bytes of version, the length of a text, that text, and the
// elements. The text is a Python literal: {'descr': '<f4', 'fortran_order': False, 'shape': (2,), }

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <gsl/assert>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "safednn/core/error.hpp"
#include "safednn/core/shape.hpp"
#include "safednn/detail/core/text.hpp"
#include "safednn/detail/io/file_signatures.hpp"
#include "safednn/io/npy_type.hpp"

namespace safednn::detail {

/// What the text says. The elements may be of any type.
struct NpyFields {
  std::string descr;
  bool fortran_order;
  Shape shape;
};

/// The header of an array of numbers.
struct NpyHeader {
  Shape shape;
  NpyType type;
  bool swapped;  // The byte order is not this machine's.
  bool fortran_order;
};

/// The bytes that the elements take. It cannot overflow: see `max_elements`.
inline std::size_t data_size(const NpyHeader& header) {
  return static_cast<std::size_t>(header.shape.element_count()) * facts_of(header.type).size;
}

/// What a file that starts with `bytes` is, given that it is no .npy file, and the fix.
[[SAFEDNN_COLD]] inline std::string explain_foreign_file(std::string_view bytes) {
  if (bytes.empty()) return "it is empty. Save the array again with np.save.";
  if (is_zip(bytes)) {
    return "it is a zip archive, such as an .npz or a PyTorch checkpoint. Read an .npz with "
           "sd::Npz, from <safednn/io/npz.hpp>, or save one array with np.save.";
  }
  if (is_gzip(bytes)) return "it is compressed with gzip. Run gunzip on it.";
  if (is_pickle(bytes)) {
    return "it is a Python pickle. Load it in Python, and save the array with np.save.";
  }
  if (is_text(bytes)) {
    return message("it is text that starts with ", excerpt(bytes), ", not a .npy file. Read a ",
                   "table with np.loadtxt, and save it with np.save.");
  }
  return message("it starts with ", excerpt(bytes), ", but a .npy file starts with ",
                 excerpt(npy_magic), ". Save the array with np.save, not with tofile.");
}

/// What elements of a `kind` that cannot be loaded are, and the fix.
constexpr const char* explain_npy_kind(char kind) noexcept {
  switch (kind) {
    case 'O': return "pickled Python objects. Save a.astype(np.float32), with rows of one length";
    case 'c': return "complex numbers. Save a.real and a.imag apart";
    case 'S':
    case 'U': return "strings. Save a.astype(np.float32)";
    case 'M':
    case 'm': return "dates or durations. Save a.astype(np.int64)";
    case 'V': return "raw bytes, as bfloat16 and float8 become. Save a.astype(np.float32)";
    default: return "an unknown type. Save a.astype(np.float32)";
  }
}

/// `descr` without its byte order: "f4" for "<f4".
inline std::string_view npy_type_code(std::string_view descr) {
  return descr.substr(descr.find_first_of("<>|=") == 0 ? 1 : 0);
}

/// Null unless `descr` stands for a type that can be loaded.
inline const NpyTypeFacts* find_npy_type(std::string_view descr) {
  for (const NpyTypeFacts& facts : npy_types) {
    if (npy_type_code(descr) == facts.kind + std::to_string(facts.size)) return &facts;
  }
  return nullptr;
}

/// Throws `FileError` unless the elements can be loaded.
inline NpyHeader numeric_header(const NpyFields& fields) {
  const NpyTypeFacts* const facts = find_npy_type(fields.descr);
  if (facts == nullptr) {
    const std::string_view code = npy_type_code(fields.descr);
    throw FileError(message("its element type ", excerpt(code), " stands for ",
                            explain_npy_kind(code.empty() ? '\0' : code.front()), '.'));
  }
  return {fields.shape, facts->type, starts_with(fields.descr, ">"), fields.fortran_order};
}

/// Parses the little of Python that a header's text may use. Nothing is evaluated.
class NpyHeaderParser {
 public:
  explicit NpyHeaderParser(std::string_view text) noexcept : rest_(text) {}

  [[nodiscard]] NpyFields fields() {
    std::optional<std::string_view> descr;
    std::optional<bool> fortran_order;
    std::optional<Shape> shape;
    sequence("{", "}", [&] {
      if (accept_key("descr")) {
        descr = type_code();
      } else if (accept_key("fortran_order")) {
        fortran_order = boolean();
      } else if (accept_key("shape")) {
        shape = extents();
      } else {
        refuse("'descr', 'fortran_order' or 'shape'");
      }
    });
    skip_space();
    if (!rest_.empty()) refuse("only padding");
    if (!descr) refuse("the key 'descr'");
    if (!fortran_order) refuse("the key 'fortran_order'");
    if (!shape) refuse("the key 'shape'");
    return {std::string(*descr), *fortran_order, *shape};
  }

 private:
  /// Items between brackets, with commas between them and perhaps after the last.
  template <class Item>
  void sequence(std::string_view open, std::string_view close, const Item& item) {
    expect(open);
    while (!accept(close)) {
      item();
      if (!accept(",")) return expect(close);
    }
  }

  bool accept_key(std::string_view key) {
    const std::string_view before = rest_;
    if (string() != key) {
      rest_ = before;
      return false;
    }
    expect(":");
    return true;
  }

  std::string_view type_code() {
    require<FileError>(!accept("["), [] {
      return "it holds a structured array. Save each field apart, as a['name'].";
    });
    return string();
  }

  std::string_view string() {
    accept("u");  // Python 2's unicode.
    const bool quoted = starts_with(rest_, "'") || starts_with(rest_, "\"");
    const std::size_t end = quoted ? rest_.find(rest_.front(), 1) : std::string_view::npos;
    if (end == std::string_view::npos) refuse("a quoted string");
    const std::string_view text = rest_.substr(1, end - 1);
    rest_.remove_prefix(end + 1);
    return text;
  }

  bool boolean() {
    if (accept("True")) return true;
    if (accept("False")) return false;
    refuse("True or False");
  }

  Shape extents() {
    std::vector<std::int64_t> values;
    sequence("(", ")", [&] { values.push_back(extent()); });
    try {
      return Shape(values);
    } catch (const InvalidArgument& error) {
      throw FileError(error.what());
    }
  }

  std::int64_t extent() {
    skip_space();
    const std::string_view digits = rest_.substr(0, rest_.find_first_not_of("0123456789"));
    if (digits.empty()) refuse("an extent of 0 or more");
    std::int64_t value = 0;
    for (const char digit : digits) {
      if (value > max_elements / 10) refuse("an extent that memory could hold");
      value = value * 10 + (digit - '0');
    }
    rest_.remove_prefix(digits.size());
    accept("L");  // Python 2's long.
    return value;
  }

  void skip_space() {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
  }

  bool accept(std::string_view token) {
    skip_space();
    return take_prefix(rest_, token);
  }

  void expect(std::string_view token) {
    if (!accept(token)) refuse(excerpt(token));
  }

  [[noreturn, SAFEDNN_COLD]] void refuse(std::string_view expected) const {
    throw FileError(message("its header is damaged: expected ", expected, ", but found ",
                            rest_.empty() ? "its end" : excerpt(rest_),
                            ". Save the array again with np.save."));
  }

  std::string_view rest_;
};

/// Reads an `InputFile` or a `ZipMember` up to the first element.
template <class File>
NpyFields read_npy_fields(File& file) {
  const auto next = [&](std::size_t size) {
    std::string bytes = file.read_text(size);
    require<FileError>(bytes.size() == size,
                       [] { return "it is truncated inside its header. Copy or save it again."; });
    return bytes;
  };

  const std::string magic = file.read_text(npy_magic.size());
  require<FileError>(!magic.empty() && starts_with(npy_magic, magic),
                     [&] { return explain_foreign_file(magic + file.read_text(64)); });

  const std::string version = next(2);
  const int major = static_cast<unsigned char>(version[0]);
  const int minor = static_cast<unsigned char>(version[1]);
  require<FileError>(major >= 1 && major <= 3 && minor == 0, [&] {
    return message("its format version is ", major, '.', minor, ", but only 1.0, 2.0 and 3.0 are ",
                   "known. Save the array again with np.save.");
  });

  const std::string little_endian = next(major == 1 ? 2 : 4);
  std::size_t length = 0;
  for (auto byte = little_endian.rbegin(); byte != little_endian.rend(); ++byte) {
    length = length * 256 + static_cast<unsigned char>(*byte);
  }
  constexpr std::size_t longest = std::size_t{1} << 20U;
  require<FileError>(length <= longest, [&] {
    return message("its header claims to be ", length, " bytes long, over the limit of ", longest,
                   ". Save a plain numeric array with np.save.");
  });
  return NpyHeaderParser(next(length)).fields();
}

/// Everything before the first element of a row-major array, byte for byte as NumPy writes it.
inline std::string format_npy_header(const Shape& shape, NpyType type) {
  const NpyTypeFacts& facts = facts_of(type);
  std::string text = message("{'descr': '", facts.size == 1 ? '|' : '<', facts.kind, facts.size,
                             "', 'fortran_order': False, 'shape': (", join(shape, ", "),
                             shape.rank() == 1 ? ",), }" : "), }");

  // NumPy pads to a multiple of 64 bytes, and for every `Shape` that comes to 128.
  constexpr std::size_t text_size = 128 - npy_magic.size() - 4;
  Expects(text.size() < text_size);
  text.resize(text_size - 1, ' ');
  return message(npy_magic, '\1', '\0', static_cast<char>(text_size), '\0', text, '\n');
}

}  // namespace safednn::detail
