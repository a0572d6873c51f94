#pragma once

// What an ONNX file holds, as far as running it needs.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "safednn/detail/graph/host_constant.hpp"
#include "safednn/detail/io/file_signatures.hpp"
#include "safednn/graph/variable.hpp"

namespace safednn::detail::onnx {

/// A `TensorProto.DataType`.
class ElementType {
 public:
  explicit ElementType(std::int64_t code = 0) noexcept : code_(code) {}

  [[nodiscard]] static ElementType float32() noexcept { return ElementType(1); }
  [[nodiscard]] static ElementType int64() noexcept { return ElementType(7); }

  [[nodiscard]] bool is_bool() const noexcept { return code_ == 9; }

  /// Nothing for one that the library lacks.
  [[nodiscard]] std::optional<DataType> type() const noexcept { return row().second; }

  [[nodiscard]] std::string name() const {
    return row().first != nullptr ? row().first : message("the type ", code_, " of ONNX");
  }

 private:
  using Row = std::pair<const char*, std::optional<DataType>>;

  [[nodiscard]] Row row() const noexcept {
    using T = DataType;
    static constexpr std::array<Row, 17> rows{{{"no tensor", {}},
                                               {"float", T::float32},
                                               {"uint8", T::uint8},
                                               {"int8", T::int8},
                                               {"uint16", {}},
                                               {"int16", {}},
                                               {"int32", T::int32},
                                               {"int64", T::int64},
                                               {"string", {}},
                                               {"bool", T::uint8},
                                               {"float16", T::float16},
                                               {"double", T::float64},
                                               {"uint32", {}},
                                               {"uint64", {}},
                                               {"complex64", {}},
                                               {"complex128", {}},
                                               {"bfloat16", T::bfloat16}}};
    return code_ >= 0 && code_ < std::int64_t{rows.size()} ? rows[static_cast<std::size_t>(code_)]
                                                           : Row();
  }

  std::int64_t code_;
};

struct StoredTensor {
  std::string name;
  ElementType element;
  std::optional<HostConstant>
      values{};  ///< Packed. None for a type or a rank that the library lacks.
};

struct File;

/// A single value is a list of one.
struct Attribute {
  std::string name;
  std::vector<std::int64_t> integers{};
  std::vector<double> reals{};
  std::vector<std::string> texts{};
  std::optional<StoredTensor> tensor{};
  std::shared_ptr<const File> graph{};
};

struct Rule;

struct Node {
  std::string op;  ///< With its domain in front, unless that is ONNX's own.
  std::string name{};
  std::vector<Attribute> attributes{};
  std::vector<std::string> inputs{}, outputs{};  ///< One that is left out is empty.
  const Rule* rule = nullptr;  ///< In place of its operator's, if it stands for several nodes.

  [[nodiscard]] const Attribute* find(std::string_view attribute) const noexcept {
    for (const Attribute& one : attributes) {
      if (one.name == attribute) return &one;
    }
    return nullptr;
  }

  [[nodiscard]] std::vector<std::int64_t> list(std::string_view attribute) const {
    const Attribute* const found = find(attribute);
    return found != nullptr ? found->integers : std::vector<std::int64_t>();
  }

  /// These throw `InvalidArgument` if it is missing and has no `usual` value.
  [[nodiscard]] std::int64_t integer(std::string_view attribute,
                                     std::optional<std::int64_t> usual = {}) const {
    return single(attribute, &Attribute::integers, usual);
  }
  [[nodiscard]] double real(std::string_view attribute, std::optional<double> usual = {}) const {
    return single(attribute, &Attribute::reals, usual);
  }
  [[nodiscard]] std::string text(std::string_view attribute,
                                 std::optional<std::string> usual = {}) const {
    return single(attribute, &Attribute::texts, std::move(usual));
  }
  [[nodiscard]] bool flag(std::string_view attribute, bool usual = false) const {
    return integer(attribute, usual ? 1 : 0) != 0;
  }

  [[nodiscard]] bool has_graph() const noexcept {
    return std::any_of(attributes.begin(), attributes.end(),
                       [](const Attribute& one) { return one.graph != nullptr; });
  }

  /// For messages.
  [[nodiscard]] std::string title() const {
    const std::string kind = excerpt(op, 64);
    const auto output = std::find_if(outputs.begin(), outputs.end(),
                                     [](const std::string& one) { return !one.empty(); });
    return message("node ", quoted_name(name.empty() && output != outputs.end() ? *output : name),
                   " (", kind.substr(1, kind.rfind('"') - 1), ')');
  }

 private:
  template <class T>
  [[nodiscard]] T single(std::string_view attribute, std::vector<T> Attribute::*values,
                         std::optional<T> usual) const {
    const Attribute* const found = find(attribute);
    require(found != nullptr ? (found->*values).size() == 1 : usual.has_value(), [&] {
      return message("its attribute ", attribute,
                     " is missing, or of the wrong kind. Run onnx.checker on the model.");
    });
    return found != nullptr ? (found->*values)[0] : *usual;
  }
};

/// An input or an output.
struct Port {
  std::string name;
  ElementType element;
  std::optional<std::vector<Dimension>> shape;
};

struct File {
  std::int64_t opset = 0;
  std::vector<Node> nodes;
  std::vector<StoredTensor> initializers;
  std::vector<Port> inputs, outputs;
};

}  // namespace safednn::detail::onnx
