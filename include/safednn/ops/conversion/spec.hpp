#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <ostream>

#include "safednn/core/data_type.hpp"
#include "safednn/core/layout.hpp"
#include "safednn/specs/rules.hpp"
#include "safednn/specs/tag.hpp"

namespace safednn {
namespace detail {

/// What a conversion's builder has been told.
struct ConversionArguments {
  DataType output_type = DataType::float32;
  std::optional<Layout> input;
  std::optional<Layout> output;
  std::int64_t alignment = default_alignment;

  [[nodiscard]] static const char* name() noexcept { return "conversion"; }
};

template <>
inline constexpr std::string_view tag_of<ConversionArguments> = "conversion";

}  // namespace detail

/// A validated copy into another layout, another element type, or both. Floats round to nearest
/// even. Integers truncate towards zero and saturate, and take NaN as 0.
class ConversionSpec {
 public:
  ConversionSpec(DataType input_type, const detail::ConversionArguments& arguments)
      : input_type_(input_type),
        output_type_(arguments.output_type),
        alignment_(detail::valid_alignment(
            arguments.alignment,
            size_of(input_type_) < size_of(output_type_) ? input_type_ : output_type_)),
        input_(detail::given(arguments.input, "input")),
        output_(detail::writable_layout_or("output", arguments.output, input_.dense())) {}

  [[nodiscard]] DataType input_type() const noexcept { return input_type_; }
  [[nodiscard]] DataType output_type() const noexcept { return output_type_; }
  [[nodiscard]] std::size_t alignment() const noexcept { return alignment_; }
  [[nodiscard]] const Layout& input() const noexcept { return input_; }

  /// As given; otherwise the input's order of axes, without gaps.
  [[nodiscard]] const Layout& output() const& noexcept { return output_; }
  [[nodiscard]] Layout output() const&& noexcept { return output_; }

  friend std::ostream& operator<<(std::ostream& out, const ConversionSpec& spec) {
    return out << "conversion<" << spec.input_type_ << ", " << spec.output_type_ << ">: input "
               << spec.input_ << ", output " << spec.output_;
  }

 private:
  DataType input_type_;
  DataType output_type_;
  std::size_t alignment_;
  Layout input_;
  Layout output_;
};

}  // namespace safednn
