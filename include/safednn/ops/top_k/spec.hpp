#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <ostream>

#include "safednn/specs/indexing.hpp"

namespace safednn {
namespace detail {

struct TopKArguments : UnaryArguments {
  std::optional<std::int64_t> k;
  std::int64_t axis = -1;
  bool smallest = false;
  std::optional<Layout> indices;

  [[nodiscard]] static const char* name() noexcept { return "top_k"; }
};

}  // namespace detail

/// A validated search for the k largest or smallest elements along one axis, in any element type.
/// They come sorted. Ties go to the lower index, and NaN is the largest. The output holds their
/// values, and has its axes in the input's order unless given. Made by `top_k<T>()...spec()`.
class TopKSpec : public detail::UnarySpec {
 public:
  TopKSpec(DataType type, const detail::TopKArguments& arguments)
      : UnarySpec(type, arguments, /*takes_integers=*/true),
        k_(detail::given(arguments.k, "k")),
        axis_(detail::axis_of(input().shape(), arguments.axis)),
        smallest_(arguments.smallest) {
    const Shape& shape = input().shape();
    detail::require(k_ >= 0 && k_ <= shape[axis_], [&] {
      return detail::message("k(", k_, ") is out of range for input ", shape, " on axis ", axis_,
                             ". Give a value from 0 to ", shape[axis_], '.');
    });
    place_output(arguments, input().dense(shape.with(axis_, k_)));
    indices_ = detail::writable_layout_or("indices", arguments.indices, output().dense());
  }

  [[nodiscard]] std::int64_t k() const noexcept { return k_; }
  [[nodiscard]] std::size_t axis() const noexcept { return axis_; }
  [[nodiscard]] bool takes_smallest() const noexcept { return smallest_; }

  /// Of `int64_t`. As given; otherwise as the output, with no gaps.
  [[nodiscard]] const Layout& indices() const noexcept { return indices_; }

  /// The output is a gather of the input's elements by the indices.
  [[nodiscard]] detail::Indexing indexing() const {
    return {detail::Selects::elements, input().shape(), indices_.shape(), Integer(axis_)};
  }

  friend std::ostream& operator<<(std::ostream& out, const TopKSpec& spec) {
    return out << spec.describe(detail::TopKArguments::name(),
                                detail::message(", indices ", spec.indices_, ", axis ", spec.axis_,
                                                spec.smallest_ ? ", smallest" : ""));
  }

 private:
  std::int64_t k_;
  std::size_t axis_;
  bool smallest_;
  Layout indices_{Shape()};
};

}  // namespace safednn
