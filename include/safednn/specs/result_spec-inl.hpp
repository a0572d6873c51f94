#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>

#include "safednn/specs/result_spec.hpp"

namespace safednn::detail {

SAFEDNN_INLINE ResultSpec::ResultSpec(DataType type, const ResultArguments& arguments,
                                      bool only_copies)
    : type_(only_copies ? type : floating_point(type)),
      alignment_(valid_alignment(arguments.alignment, type)),
      trains_(arguments.training),
      parameter_gradient_type_(gradient_type(arguments.float_parameter_gradients)) {
  require(!trains_ || is_floating_point(type),
          [&] { return message(type, " has no gradients. Leave out training()."); });
}

SAFEDNN_INLINE void ResultSpec::place_output(const ResultArguments& arguments,
                                             const Layout& usual) {
  output_ = writable_layout_or("output", arguments.output, usual);
  require_training_for("output_gradient", arguments.output_gradient, trains_);
  output_gradient_ = layout_or("output_gradient", arguments.output_gradient, output_);
}

SAFEDNN_INLINE std::string ResultSpec::describe_training(const std::string& of_inputs) const {
  return trains_
             ? ", training" + of_inputs + describe_gradient("output", output_gradient_, output_) +
                   describe_type("parameter gradients", parameter_gradient_type_)
             : "";
}

SAFEDNN_INLINE UnarySpec::UnarySpec(DataType type, const UnaryArguments& arguments)
    : ResultSpec(type, arguments),
      input_(given(arguments.input, "input")),
      input_gradient_(
          gradient_layout("input_gradient", arguments.input_gradient, input_, trains())) {}

SAFEDNN_INLINE std::string UnarySpec::describe(const char* name,
                                               const std::string& settings) const {
  return message(name, '<', type(), ">: input ", input_, ", output ", output(), settings,
                 describe_gradients());
}

SAFEDNN_INLINE BinarySpec::BinarySpec(DataType type, const BinaryArguments& arguments)
    : ResultSpec(type, arguments),
      left_(given(arguments.left, "left")),
      right_(given(arguments.right, "right")),
      left_gradient_(gradient_layout("left_gradient", arguments.left_gradient, left_, trains())),
      right_gradient_(
          gradient_layout("right_gradient", arguments.right_gradient, right_, trains())),
      left_gradient_type_(gradient_type(arguments.float_left_gradient)),
      right_gradient_type_(gradient_type(arguments.float_right_gradient)) {}

SAFEDNN_INLINE Integers BinarySpec::common_extents(std::size_t spared) const {
  const Shape& a = left_.shape();
  const Shape& b = right_.shape();
  Integers extents;
  for (std::size_t back = spared + 1; back <= std::max(a.rank(), b.rank()); ++back) {
    const std::int64_t of_a = back <= a.rank() ? a[a.rank() - back] : 1;
    const std::int64_t of_b = back <= b.rank() ? b[b.rank() - back] : 1;
    require(of_a == of_b || of_a == 1 || of_b == 1, [&] {
      return message("left ", a, " and right ", b, " do not broadcast: on axis -", back,
                     " they have ", of_a, " and ", of_b,
                     ". Counted from the last, extents must match or be 1: one value per channel "
                     "of (N,C,H,W) is [C,1,1].");
    });
    extents.insert(0, of_a == 1 ? of_b : of_a);
  }
  return extents;
}

SAFEDNN_INLINE std::string BinarySpec::describe(const char* name) const {
  return message(name, '<', type(), ">: left ", left_, ", right ", right_, ", output ", output(),
                 describe_training(describe_gradient("left", left_gradient_, left_) +
                                   describe_gradient("right", right_gradient_, right_) +
                                   describe_type("left gradient", left_gradient_type_) +
                                   describe_type("right gradient", right_gradient_type_)));
}

}  // namespace safednn::detail
