#pragma once

// Reads ONNX's protobuf. The numbers of the fields are those of onnx.proto.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <filesystem>
#include <map>
#include <memory>
#include <protozero/pbf_reader.hpp>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "safednn/detail/core/text.hpp"
#include "safednn/detail/onnx/external_data.hpp"
#include "safednn/detail/onnx/file.hpp"

namespace safednn::detail::onnx {

inline constexpr std::uint64_t largest_file = (1ULL << 31U) - 1;  // Protobuf's own limit.
inline constexpr std::size_t most_entries = 1U << 22U;
inline constexpr int deepest_nesting = 32;

template <class... Parts>
[[noreturn]] void refuse_damaged(const Parts&... cause) {
  throw FileError(
      message("it is damaged, or no ONNX model: ", cause..., ". Download or export it again."));
}

class Reader {
 public:
  /// Use it inside `naming_file`.
  [[nodiscard]] static File read(const std::filesystem::path& path) {
    const RandomAccessFile file(path);
    refuse_other_formats(file.read_text(0, 256));
    require<FileError>(file.size() <= largest_file, [&] {
      return message("it has ", file.size(), " bytes, over ONNX's limit of ", largest_file,
                     ". Save it with external data.");
    });
    Reader reader(read_bytes(file, 0, file.size()), path);
    try {
      return reader.model({static_cast<const char*>(reader.bytes_.get()), file.size()});
    } catch (const protozero::end_of_buffer_exception&) {
      refuse_damaged("it ends within a field, as a truncated file does");
    } catch (const protozero::exception&) {
      refuse_damaged("it is no valid protobuf");
    }
  }

 private:
  using Message = protozero::pbf_reader;
  using Wire = protozero::pbf_wire_type;

  static constexpr std::uint32_t bytes(std::uint32_t field) {
    return protozero::tag_and_type(field, Wire::length_delimited);
  }
  static constexpr std::uint32_t varint(std::uint32_t field) {
    return protozero::tag_and_type(field, Wire::varint);
  }
  static constexpr std::uint32_t fixed32(std::uint32_t field) {
    return protozero::tag_and_type(field, Wire::fixed32);
  }

  Reader(std::shared_ptr<const void> all, const std::filesystem::path& path)
      : bytes_(std::move(all)), external_(path) {}

  static void refuse_other_formats(std::string_view start) {
    const char* cause = explain_failed_download(start);
    if (start.empty()) cause = "it is empty. Download or export it again.";
    if (is_gzip(start)) cause = "it is compressed with gzip. Unpack it.";
    if (is_zip(start) || is_pickle(start))
      cause =
          "it is a zip archive or a pickle, as PyTorch's checkpoints are. Export the model with "
          "torch.onnx.export.";
    if (cause != nullptr) throw FileError(cause);
  }

  /// Each takes far more memory than its bytes in the file.
  void count(std::size_t entries = 1) {
    require<FileError>((entries_ += entries) <= most_entries, [] {
      return message("it has more nodes, names and attributes than the limit of ", most_entries,
                     ". Split the model.");
    });
  }

  bool next(Message& in) {
    count();
    return in.next();
  }

  File model(Message in) {
    File file;
    bool has_graph = false;
    while (next(in)) {
      if (in.tag_and_type() == bytes(7)) {
        graph(in.get_message(), file);
        has_graph = true;
      } else if (in.tag_and_type() == bytes(8)) {
        opset(in.get_message(), file);
      } else {
        in.skip();
      }
    }
    if (!has_graph || file.outputs.empty()) refuse_damaged("it has no graph with an output");
    if (file.opset == 0) refuse_damaged("it names no opset");
    return file;
  }

  static bool is_standard(const std::string& domain) {
    return domain.empty() || domain == "ai.onnx";
  }

  void opset(Message in, File& file) {
    std::string domain;
    std::int64_t version = 0;
    while (next(in)) {
      switch (in.tag_and_type()) {
        case bytes(1): domain = in.get_string(); break;
        case varint(2): version = in.get_int64(); break;
        default: in.skip();
      }
    }
    // With other domains alone, the opset does not matter.
    if (is_standard(domain) || file.opset == 0)
      file.opset = is_standard(domain) ? version : INT64_MAX;
  }

  // NOLINTBEGIN(misc-no-recursion): `depth_` ends it.
  std::shared_ptr<const File> nested_graph(const Message& in) {
    require<FileError>(++depth_ <= deepest_nesting, [] {
      return message("its graphs are nested deeper than the limit of ", deepest_nesting,
                     ". Export it with less control flow.");
    });
    File file;
    graph(in, file);
    --depth_;
    return std::make_shared<const File>(std::move(file));
  }

  void graph(Message in, File& file) {
    while (next(in)) {
      switch (in.tag_and_type()) {
        case bytes(1): file.nodes.push_back(node(in.get_message())); break;
        case bytes(5): file.initializers.push_back(tensor(in.get_message())); break;
        case bytes(11): file.inputs.push_back(port(in.get_message())); break;
        case bytes(12): file.outputs.push_back(port(in.get_message())); break;
        case bytes(15): throw FileError("it has a sparse initializer. Export it with dense ones.");
        default: in.skip();
      }
    }
  }

  Node node(Message in) {
    Node result;
    std::string domain;
    while (next(in)) {
      switch (in.tag_and_type()) {
        case bytes(1): result.inputs.push_back(in.get_string()); break;
        case bytes(2): result.outputs.push_back(in.get_string()); break;
        case bytes(3): result.name = in.get_string(); break;
        case bytes(4): result.op = in.get_string(); break;
        case bytes(5): result.attributes.push_back(attribute(in.get_message())); break;
        case bytes(7): domain = in.get_string(); break;
        default: in.skip();
      }
    }
    if (result.op.empty()) refuse_damaged("a node has no operator");
    if (!is_standard(domain)) result.op = domain + '.' + result.op;
    return result;
  }

  Attribute attribute(Message in) {
    Attribute result;
    std::int64_t kind = 0;
    while (next(in)) {
      switch (in.tag_and_type()) {
        case bytes(1): result.name = in.get_string(); break;
        case fixed32(2):
        case fixed32(7): result.reals.push_back(in.get_float()); break;
        case bytes(7): append(result.reals, in.get_packed_float()); break;
        case varint(3):
        case varint(8): result.integers.push_back(in.get_int64()); break;
        case bytes(8): append(result.integers, in.get_packed_int64()); break;
        case bytes(4):
        case bytes(9): result.texts.push_back(in.get_string()); break;
        case bytes(5): result.tensor = tensor(in.get_message()); break;
        case varint(20): kind = in.get_int64(); break;
        case bytes(6):
        case bytes(11): result.graph = nested_graph(in.get_message()); break;
        default: in.skip();
      }
    }
    // A writer of proto3 leaves a zero out.
    if (kind == 1) result.reals.resize(1);
    if (kind == 2) result.integers.resize(1);
    return result;
  }
  // NOLINTEND(misc-no-recursion)

  template <class T, class Range>
  void append(std::vector<T>& values, const Range& more) {
    for (const auto value : more) {
      count();
      values.push_back(value);
    }
  }

  /// The last field of that number, which is a message.
  std::optional<Message> part(Message in, std::uint32_t field) {
    std::optional<Message> found;
    while (next(in)) in.tag_and_type() == bytes(field) ? void(found = in.get_message()) : in.skip();
    return found;
  }

  Port port(Message in) {
    Port result;
    std::optional<Message> type;
    while (next(in)) {
      switch (in.tag_and_type()) {
        case bytes(1): result.name = in.get_string(); break;
        case bytes(2): type = part(in.get_message(), 1); break;
        default: in.skip();
      }
    }
    while (type && next(*type)) {
      switch (type->tag_and_type()) {
        case varint(1): result.element = ElementType(type->get_int64()); break;
        case bytes(2): result.shape = dimensions(type->get_message(), result.name); break;
        default: type->skip();
      }
    }
    return result;
  }

  /// One with neither an extent nor a name is called `owner[axis]`.
  std::vector<Dimension> dimensions(Message in, const std::string& owner) {
    std::vector<Dimension> shape;
    while (next(in)) {
      if (in.tag_and_type() != bytes(1))
        refuse_damaged("the shape of ", quoted_name(owner), " is no list");
      Dimension one = -1;
      for (Message fields = in.get_message(); next(fields);) {
        switch (fields.tag_and_type()) {
          case varint(1): one = fields.get_int64(); break;
          case bytes(2): one = fields.get_string(); break;
          default: fields.skip();
        }
      }
      const bool is_open = (!one.is_variable() && one.extent() < 0) || one.name() == "?" ||
                           one.name() == "None" || one.name() == "-1";
      shape.push_back(is_open ? message(owner.substr(0, 128), '[', shape.size(), ']') : one);
    }
    return shape;
  }

  /// A `TensorProto`, but for its lists of numbers.
  struct TensorFields {
    std::vector<std::int64_t> extents;
    std::optional<protozero::data_view> raw;
    std::map<std::string, std::string> external;
    bool is_external = false;
  };

  StoredTensor tensor(const Message& all) {
    StoredTensor result;
    TensorFields fields;
    for (Message in = all; in.next();) {
      switch (in.tag_and_type()) {
        case varint(1): append(fields.extents, std::array{in.get_int64()}); break;
        case bytes(1): append(fields.extents, in.get_packed_int64()); break;
        case varint(2): result.element = ElementType(in.get_int64()); break;
        case bytes(8): result.name = in.get_string(); break;
        case bytes(9): fields.raw = in.get_view(); break;
        case bytes(13): key_and_value(in.get_message(), fields.external); break;
        case varint(14): fields.is_external = in.get_int64() == 1; break;
        default: in.skip();
      }
    }
    const std::optional<DataType> type = result.element.type();
    if (!type || fields.extents.size() > max_rank) return result;
    const Shape shape = shape_of(result.name, fields.extents);
    const std::size_t size = static_cast<std::size_t>(shape.element_count()) * size_of(*type);
    const auto require_size = [&](std::uint64_t actual) {
      if (actual != size)
        refuse_damaged("the tensor ", quoted_name(result.name), " is ", *type, shape, ", but has ",
                       actual, " bytes");
    };

    std::shared_ptr<const void> values;
    if (fields.is_external) {
      require_size(number_in(fields.external, "length", size));
      values = external_.read(fields.external["location"], number_in(fields.external, "offset", 0),
                              size);
    } else if (fields.raw) {
      require_size(fields.raw->size());
      values = {bytes_, fields.raw->data()};
    } else {
      std::vector<char> listed = listed_values(all, *type);
      require_size(listed.size());
      values = HostConstant::shared(std::move(listed));
    }
    result.values = HostConstant::stored(*type, shape, std::move(values));
    return result;
  }

  static Shape shape_of(const std::string& name, const std::vector<std::int64_t>& extents) {
    try {
      return Shape(extents);
    } catch (const InvalidArgument&) {
      refuse_damaged("the tensor ", quoted_name(name), " has the shape ", Integers(extents));
    }
  }

  void key_and_value(Message in, std::map<std::string, std::string>& entries) {
    std::string key, value;
    while (next(in)) {
      switch (in.tag_and_type()) {
        case bytes(1): key = in.get_string(); break;
        case bytes(2): value = in.get_string(); break;
        default: in.skip();
      }
    }
    entries[key] = value;
  }

  static std::uint64_t number_in(const std::map<std::string, std::string>& entries, const char* key,
                                 std::uint64_t usual) {
    const auto found = entries.find(key);
    if (found == entries.end()) return usual;
    const std::int64_t number = parse_integer(found->second).value_or(-1);
    if (number < 0) refuse_damaged("a tensor's ", key, " is ", quoted_name(found->second));
    return static_cast<std::uint64_t>(number);
  }

  /// The bytes of a tensor that lists its values. A small type has the low bits of a varint.
  static std::vector<char> listed_values(Message in, DataType type) {
    const std::uint32_t field = type == DataType::float32   ? 4
                                : type == DataType::float64 ? 10
                                : type == DataType::int64   ? 7
                                                            : 5;
    const bool is_fixed = field == 4 || field == 10;
    std::vector<char> all;
    const auto add = [&](std::uint64_t bits) {
      all.resize(all.size() + size_of(type));
      std::memcpy(&all[all.size() - size_of(type)], &bits, size_of(type));
    };
    while (in.next(field)) {
      if (in.wire_type() == Wire::length_delimited && is_fixed) {
        const protozero::data_view packed = in.get_view();
        all.insert(all.end(), packed.data(), packed.data() + packed.size());
      } else if (in.wire_type() == Wire::length_delimited) {
        for (const std::uint64_t bits : in.get_packed_uint64()) add(bits);
      } else {
        add(in.wire_type() == Wire::varint    ? in.get_uint64()
            : in.wire_type() == Wire::fixed32 ? in.get_fixed32()
                                              : in.get_fixed64());
      }
    }
    return all;
  }

  std::shared_ptr<const void> bytes_;
  ExternalData external_;
  std::size_t entries_ = 0;
  int depth_ = 0;
};

}  // namespace safednn::detail::onnx
