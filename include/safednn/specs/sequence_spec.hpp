#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <ostream>
#include <utility>

#include "safednn/specs/scores.hpp"

namespace safednn::detail {

/// What the specs of attention and of the whole layer share.
class SequenceSpec {
 public:
  [[nodiscard]] DataType type() const noexcept { return type_; }
  [[nodiscard]] std::size_t alignment() const noexcept { return alignment_; }
  [[nodiscard]] bool trains() const noexcept { return trains_; }
  [[nodiscard]] const Scores& scores() const noexcept { return *scores_; }
  [[nodiscard]] const Layout& query() const noexcept { return query_; }
  [[nodiscard]] const Layout& key() const noexcept { return key_; }
  [[nodiscard]] const Layout& value() const noexcept { return value_; }

  /// As given; otherwise with its axes in the query's order, and no gaps.
  [[nodiscard]] const Layout& output() const& noexcept { return output_; }
  [[nodiscard]] Layout output() const&& noexcept { return output_; }
  [[nodiscard]] const Layout& output_gradient() const noexcept { return output_gradient_; }

  /// The layout of the gradient of `query()`, `key()` or `value()`: the same, unless a broadcast.
  [[nodiscard]] static Layout gradient_of(const Layout& input) {
    return gradient_layout("a gradient", std::nullopt, input, true);
  }

 protected:
  /// `legend` names the `rank` axes of each input, of which the last but one is the sequence.
  SequenceSpec(DataType type, const ScoreArguments& arguments, const Layout& key,
               const Layout& value, std::size_t rank, const char* legend)
      : type_(floating_point(type)),
        alignment_(valid_alignment(arguments.alignment, type)),
        trains_(arguments.training),
        query_(given(arguments.query, "query")),
        key_(key),
        value_(value) {
    for (const auto& input :
         {std::pair{"query", &query_}, std::pair{"key", &key_}, std::pair{"value", &value_}}) {
      const Shape& shape = input.second->shape();
      require(shape.rank() == rank, [&] {
        return message(input.first, ' ', shape, " has rank ", shape.rank(), ", but must be ",
                       legend, ". Give that shape, and let the strides say how it lies in memory.");
      });
      require_filled(input.first, shape, 1);
      require(shape[0] == query_.shape()[0], [&] {
        return message(input.first, ' ', shape, " has a batch of ", shape[0], ", but query ",
                       query_.shape(), " has ", query_.shape()[0],
                       ". Make them equal; broadcast_to() can share one.");
      });
    }
    require(key_.shape()[rank - 2] == value_.shape()[rank - 2], [&] {
      return message("key ", key_.shape(), " has ", key_.shape()[rank - 2],
                     " positions, but value ", value_.shape(), " has ", value_.shape()[rank - 2],
                     ". Give one value per key; both are ", legend, '.');
    });
  }

  /// Completes the spec.
  void place(const ScoreArguments& arguments, const Scores& scores, std::int64_t output_size) {
    scores_ = scores;
    output_ = writable_layout_or("output", arguments.output,
                                 query_.dense(query_.shape().with(query_.rank() - 1, output_size)));
    require_training_for("output_gradient", arguments.output_gradient, trains_);
    output_gradient_ = layout_or("output_gradient", arguments.output_gradient, output_);
  }

  void print_rest(std::ostream& out) const {
    out << ", output " << output_ << scores();
    if (trains_) out << ", training";
    if (output_gradient_ != output_) out << ", output gradient " << output_gradient_;
  }

 private:
  DataType type_;
  std::size_t alignment_;
  bool trains_;
  Layout query_;
  Layout key_;
  Layout value_;
  Layout output_{Shape()};
  Layout output_gradient_{Shape()};
  std::optional<Scores> scores_;
};

}  // namespace safednn::detail
