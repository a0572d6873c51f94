#pragma once

// The bases of the specs: of any with one output, and of those with one input or two.

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>

#include "safednn/specs/rules.hpp"
#include "safednn/specs/tag.hpp"

namespace safednn::detail {

struct ResultArguments {
  std::optional<Layout> output;
  std::optional<Layout> output_gradient;
  bool training = false;
  bool float_parameter_gradients = false;
  std::int64_t alignment = default_alignment;
};

template <>
inline constexpr std::string_view tag_of<ResultArguments> = "result";

class ResultSpec {
 public:
  [[nodiscard]] DataType type() const noexcept { return type_; }
  [[nodiscard]] std::size_t alignment() const noexcept { return alignment_; }

  /// Whether the gradients are planned too.
  [[nodiscard]] bool trains() const noexcept { return trains_; }

  /// As given; otherwise with no gaps, and its axes in the order that each spec states.
  [[nodiscard]] const Layout& output() const& noexcept { return output_; }
  [[nodiscard]] Layout output() const&& noexcept { return output_; }

  /// As given; otherwise as the output.
  [[nodiscard]] const Layout& output_gradient() const noexcept { return output_gradient_; }

  /// Of the gradients of its weights and biases, if it has any.
  [[nodiscard]] DataType parameter_gradient_type() const noexcept {
    return parameter_gradient_type_;
  }

 protected:
  /// Even one that `takes_integers` refuses them if it trains.
  ResultSpec(DataType type, const ResultArguments& arguments, bool takes_integers = false);

  [[nodiscard]] DataType gradient_type(bool in_float) const noexcept {
    return in_float ? accumulator_of(type_) : type_;
  }

  /// After a comma, unless it is the operation's type.
  [[nodiscard]] std::string describe_type(const char* name, DataType of_gradient) const {
    return of_gradient != type_ ? message(", ", of_gradient, ' ', name) : "";
  }

  /// Completes the spec.
  void place_output(const ResultArguments& arguments, const Layout& usual);

  /// After a comma, unless it is the layout of its tensor.
  [[nodiscard]] std::string describe_gradient(const char* name, const Layout& gradient,
                                              const Layout& primal) const {
    return trains_ && gradient != primal ? message(", ", name, " gradient ", gradient) : "";
  }

  /// `of_inputs` goes before the output's.
  [[nodiscard]] std::string describe_training(const std::string& of_inputs = "") const;

 private:
  DataType type_;
  std::size_t alignment_;
  bool trains_;
  DataType parameter_gradient_type_;
  Layout output_{Shape()};
  Layout output_gradient_{Shape()};
};

struct UnaryArguments : ResultArguments {
  std::optional<Layout> input;
  std::optional<Layout> input_gradient;
};

template <>
inline constexpr std::string_view tag_of<UnaryArguments> = "unary";

class UnarySpec : public ResultSpec {
 public:
  [[nodiscard]] const Layout& input() const noexcept { return input_; }

  /// As given; otherwise as the input, with any broadcast filled out.
  [[nodiscard]] const Layout& input_gradient() const noexcept { return input_gradient_; }

 protected:
  UnarySpec(DataType type, const UnaryArguments& arguments, bool takes_integers = false);

  [[nodiscard]] std::string describe_gradients() const {
    return describe_training(describe_gradient("input", input_gradient_, input_));
  }

  /// "name<type>: input ..., output ...", then `settings`, then the gradients.
  [[nodiscard]] std::string describe(const char* name, const std::string& settings) const;

 private:
  Layout input_;
  Layout input_gradient_;
};

struct BinaryArguments : ResultArguments {
  std::optional<Layout> left, right;
  std::optional<Layout> left_gradient, right_gradient;
  bool float_left_gradient = false, float_right_gradient = false;
};

template <>
inline constexpr std::string_view tag_of<BinaryArguments> = "binary";

class BinarySpec : public ResultSpec {
 public:
  [[nodiscard]] const Layout& left() const noexcept { return left_; }
  [[nodiscard]] const Layout& right() const noexcept { return right_; }

  /// As given; otherwise as their tensors. Each is summed over the axes that broadcasting added.
  [[nodiscard]] const Layout& left_gradient() const noexcept { return left_gradient_; }
  [[nodiscard]] const Layout& right_gradient() const noexcept { return right_gradient_; }
  [[nodiscard]] DataType left_gradient_type() const noexcept { return left_gradient_type_; }
  [[nodiscard]] DataType right_gradient_type() const noexcept { return right_gradient_type_; }

 protected:
  BinarySpec(DataType type, const BinaryArguments& arguments, bool takes_integers = false);

  /// The shape that both broadcast to, by NumPy's rule, leaving out their last `spared` axes.
  [[nodiscard]] Integers common_extents(std::size_t spared) const {
    return broadcast_extents("left", left_.shape(), "right", right_.shape(), spared);
  }

  [[nodiscard]] std::string describe(const char* name) const;

 private:
  Layout left_, right_;
  Layout left_gradient_, right_gradient_;
  DataType left_gradient_type_, right_gradient_type_;
};

}  // namespace safednn::detail

#ifdef SAFEDNN_WITH_DEFINITIONS
#include "safednn/specs/result_spec-inl.hpp"
#endif
