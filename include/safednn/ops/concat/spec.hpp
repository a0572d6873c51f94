#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <ostream>
#include <vector>

#include "safednn/specs/parts.hpp"
#include "safednn/specs/result_spec.hpp"
#include "safednn/specs/tag.hpp"

namespace safednn {

namespace detail {

struct ConcatArguments : ResultArguments {
  std::vector<Layout> inputs;
  std::optional<std::int64_t> axis;
  std::vector<bool> in_place;  ///< In a graph, the inputs that already lie in the output.

  [[nodiscard]] static const char* name() noexcept { return "concat"; }
};

template <>
inline constexpr std::string_view tag_of<ConcatArguments> = "concat";

inline Parts concat_parts(const ConcatArguments& arguments) {
  require(!arguments.inputs.empty(),
          [] { return "it has no inputs. Call .inputs({a.layout(), b.layout()})."; });
  const Shape& first = arguments.inputs[0].shape();
  const std::size_t axis = axis_of(first, given(arguments.axis, "axis"));
  for (std::size_t i = 1; i < arguments.inputs.size(); ++i) {
    const Shape& other = arguments.inputs[i].shape();
    require(other.rank() == first.rank() && other.with(axis, 1) == first.with(axis, 1), [&] {
      return message("input ", i, " is ", other, ", but input 0 is ", first,
                     ". Give shapes that differ only on axis ", axis, '.');
    });
  }
  return {arguments.inputs, axis};
}

/// Without gaps, and in the order of axes of the largest part: a thin one may not tell its own.
inline Layout concat_layout(const Parts& parts) {
  const auto is_smaller = [](const Layout& a, const Layout& b) {
    return a.element_count() < b.element_count();
  };
  const Layout& largest =
      *std::max_element(parts.layouts().begin(), parts.layouts().end(), is_smaller);
  // The joined axis may have extent 1 in every part, and so no place in their order.
  const bool channels_last = largest.is_channels_last() && !largest.is_packed();
  return channels_last ? Layout::channels_last(parts.whole()) : largest.dense(parts.whole());
}

}  // namespace detail

/// A validated joining of tensors along one axis, in any element type. Unless given, the output has
/// its axes in the order of the largest input's. Made by `concat<T>()...spec()`.
class ConcatSpec : public detail::ResultSpec {
 public:
  ConcatSpec(DataType type, const detail::ConcatArguments& arguments)
      : ResultSpec(type, arguments, /*takes_integers=*/true),
        parts_(detail::concat_parts(arguments)),
        in_place_(arguments.in_place) {
    place_output(arguments, detail::concat_layout(parts_));
  }

  [[nodiscard]] const std::vector<Layout>& inputs() const noexcept { return parts_.layouts(); }
  [[nodiscard]] std::size_t axis() const noexcept { return parts_.axis(); }
  [[nodiscard]] const detail::Parts& parts() const noexcept { return parts_; }
  [[nodiscard]] bool copies(std::size_t i) const { return i >= in_place_.size() || !in_place_[i]; }

  /// As that input, with any broadcast filled out.
  [[nodiscard]] Layout input_gradient(std::size_t i) const {
    return detail::gradient_layout("a gradient", std::nullopt, inputs().at(i), true);
  }

  friend std::ostream& operator<<(std::ostream& out, const ConcatSpec& spec) {
    out << "concat<" << spec.type() << ">: inputs " << spec.parts_ << ", output " << spec.output();
    for (std::size_t i = 0; i < spec.inputs().size(); ++i) {
      if (!spec.copies(i)) out << ", input " << i << " in place";
    }
    return out << spec.describe_training();
  }

 private:
  detail::Parts parts_;
  std::vector<bool> in_place_;
};

}  // namespace safednn
