#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <ostream>
#include <utility>

#include "safednn/specs/scores.hpp"

namespace safednn::detail {

/// What the specs of attention and of the whole layer share.
class SequenceSpec : public ResultSpec {
 public:
  [[nodiscard]] const Scores& scores() const noexcept { return *scores_; }
  [[nodiscard]] const Layout& query() const noexcept { return query_; }
  [[nodiscard]] const Layout& key() const noexcept { return key_; }
  [[nodiscard]] const Layout& value() const noexcept { return value_; }

  /// Whether backward is also planned to add to its gradients.
  [[nodiscard]] bool may_accumulate() const noexcept { return may_accumulate_; }

  /// The layout of the gradient of `query()`, `key()` or `value()`: the same, unless a broadcast.
  [[nodiscard]] static Layout gradient_of(const Layout& input) {
    return gradient_layout("a gradient", std::nullopt, input, true);
  }

 protected:
  /// `legend` names the `rank` axes of each input, of which the last but one is the sequence.
  SequenceSpec(DataType type, const ScoreArguments& arguments, const Layout& key,
               const Layout& value, std::size_t rank, const char* legend)
      : ResultSpec(type, arguments),
        query_(given(arguments.query, "query")),
        key_(key),
        value_(value),
        may_accumulate_(arguments.accumulated_gradients) {
    for (const auto& input :
         {std::pair{"query", &query_}, std::pair{"key", &key_}, std::pair{"value", &value_}}) {
      const Shape& shape = input.second->shape();
      require(shape.rank() == rank, [&] {
        return message(input.first, ' ', shape, " has rank ", shape.rank(), ", but must be ",
                       legend, ". Give that shape, and let the strides say how it lies in memory.");
      });
      require_filled(input.first, shape, 1);
      require(shape[0] == query_.shape()[0] || arguments.packed_queries || arguments.packed_keys ||
                  arguments.pages,
              [&] {
                return message(input.first, ' ', shape, " has a batch of ", shape[0],
                               ", but query ", query_.shape(), " has ", query_.shape()[0],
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
    place_output(arguments, query_.dense(query_.shape().with(query_.rank() - 1, output_size)));
  }

  void print_rest(std::ostream& out) const {
    out << ", output " << output() << scores() << describe_training();
  }

 private:
  Layout query_;
  Layout key_;
  Layout value_;
  bool may_accumulate_;
  std::optional<Scores> scores_;
};

}  // namespace safednn::detail
