#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <ostream>
#include <vector>

#include "safednn/specs/parts.hpp"
#include "safednn/specs/rules.hpp"
#include "safednn/specs/tag.hpp"

namespace safednn {

namespace detail {

struct SplitArguments {
  std::optional<Layout> input, input_gradient;
  std::optional<std::int64_t> axis, parts;
  std::optional<std::vector<std::int64_t>> sizes;
  std::optional<std::vector<Layout>> outputs;
  bool training = false;
  std::int64_t alignment = default_alignment;

  [[nodiscard]] static const char* name() noexcept { return "split"; }
};

template <>
inline constexpr std::string_view tag_of<SplitArguments> = "split";

}  // namespace detail

/// A validated cutting of a tensor along one axis, into copies, in any element type. Unless given,
/// the outputs have their axes in the input's order. Made by `split<T>()...spec()`.
class SplitSpec {
 public:
  SplitSpec(DataType type, const detail::SplitArguments& arguments);

  [[nodiscard]] DataType type() const noexcept { return type_; }
  [[nodiscard]] std::size_t alignment() const noexcept { return alignment_; }
  [[nodiscard]] bool trains() const noexcept { return trains_; }
  [[nodiscard]] const Layout& input() const noexcept { return input_; }

  /// As given; otherwise as the input, with any broadcast filled out.
  [[nodiscard]] const Layout& input_gradient() const noexcept { return input_gradient_; }

  /// Their gradients are laid out alike.
  [[nodiscard]] const std::vector<Layout>& outputs() const noexcept { return parts_.layouts(); }
  [[nodiscard]] std::size_t axis() const noexcept { return parts_.axis(); }
  [[nodiscard]] const detail::Parts& parts() const noexcept { return parts_; }

  friend std::ostream& operator<<(std::ostream& out, const SplitSpec& spec);

 private:
  DataType type_;
  std::size_t alignment_;
  bool trains_;
  Layout input_, input_gradient_;
  detail::Parts parts_;
};

}  // namespace safednn

#ifdef SAFEDNN_WITH_DEFINITIONS
#include "safednn/ops/split/spec-inl.hpp"
#endif
