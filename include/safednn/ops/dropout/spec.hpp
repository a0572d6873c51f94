#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <ostream>

#include "safednn/core/floating_point.hpp"
#include "safednn/specs/rules.hpp"
#include "safednn/specs/tag.hpp"

namespace safednn {

/// A place in a stream of random numbers (Philox 4x32-10, keyed by the seed). Each call that draws
/// from it moves the offset past what it used.
struct RandomState {
  std::uint64_t seed = 0;
  std::uint64_t offset = 0;
};

namespace detail {

/// Where a builder has been told to take random numbers from.
struct RandomArguments {
  std::optional<std::uint64_t> seed;
  bool has_generator = false;
};

inline double valid_probability(const char* setter, double probability,
                                const RandomArguments& random) {
  require(is_finite(probability) && probability >= 0 && probability < 1, [&] {
    return message(setter, '(', probability, ") is out of range. Give the probability of dropping ",
                   "an element, from 0 up to but not including 1.");
  });
  require(probability == 0 || random.seed || random.has_generator, [&] {
    return message(setter, '(', probability, ") needs random numbers. Call .seed(n), or share a ",
                   "Generator through .generator(g).");
  });
  return probability;
}

/// An element is kept if its random number is at least this.
inline std::uint32_t drop_threshold(double probability) noexcept {
  return static_cast<std::uint32_t>(probability * 0x1p32);
}

/// How far a call that draws `count` numbers moves the offset. Philox makes them in fours.
inline std::int64_t draws_for(std::int64_t count) noexcept {
  return round_up<std::int64_t>(count, 4);
}

/// What a dropout's builder has been told.
struct DropoutArguments : RandomArguments {
  std::optional<Layout> input;
  std::optional<Layout> output;
  std::optional<Layout> output_gradient;
  std::optional<double> probability;
  bool accumulated_gradients = false;
  std::int64_t alignment = default_alignment;

  [[nodiscard]] static const char* name() noexcept { return "dropout"; }
};

template <>
inline constexpr std::string_view tag_of<DropoutArguments> = "dropout";

}  // namespace detail

/// A validated dropout: each element becomes 0 with `probability()`, and the rest are divided by
/// `1 - probability()`. Elements take their random numbers in the order of the output's memory.
class DropoutSpec {
 public:
  DropoutSpec(DataType type, const detail::DropoutArguments& arguments)
      : type_(detail::floating_point(type)),
        alignment_(detail::valid_alignment(arguments.alignment, type)),
        probability_(detail::valid_probability(
            "probability", detail::given(arguments.probability, "probability"), arguments)),
        seed_(arguments.seed),
        may_accumulate_(arguments.accumulated_gradients),
        input_(detail::given(arguments.input, "input")),
        output_(detail::writable_layout_or("output", arguments.output, input_.dense())),
        input_gradient_(detail::gradient_layout("input_gradient", std::nullopt, input_, true)),
        output_gradient_(detail::layout_or("output_gradient", arguments.output_gradient, output_)) {
  }

  [[nodiscard]] DataType type() const noexcept { return type_; }
  [[nodiscard]] std::size_t alignment() const noexcept { return alignment_; }
  [[nodiscard]] double probability() const noexcept { return probability_; }

  /// Whether backward is also planned to add to its gradient.
  [[nodiscard]] bool may_accumulate() const noexcept { return may_accumulate_; }

  /// If the builder was given one, rather than a generator.
  [[nodiscard]] const std::optional<std::uint64_t>& seed() const noexcept { return seed_; }

  [[nodiscard]] const Layout& input() const noexcept { return input_; }
  [[nodiscard]] const Layout& output() const& noexcept { return output_; }
  [[nodiscard]] Layout output() const&& noexcept { return output_; }
  [[nodiscard]] const Layout& input_gradient() const noexcept { return input_gradient_; }
  [[nodiscard]] const Layout& output_gradient() const noexcept { return output_gradient_; }

  friend std::ostream& operator<<(std::ostream& out, const DropoutSpec& spec) {
    out << "dropout<" << spec.type_ << ">: input " << spec.input_ << ", output " << spec.output_
        << ", probability " << spec.probability_;
    if (spec.output_gradient_ != spec.output_) out << ", output gradient " << spec.output_gradient_;
    return out;
  }

 private:
  DataType type_;
  std::size_t alignment_;
  double probability_;
  std::optional<std::uint64_t> seed_;
  bool may_accumulate_;
  Layout input_;
  Layout output_;
  Layout input_gradient_;
  Layout output_gradient_;
};

}  // namespace safednn
