#pragma once

#include <string>

#include "safednn/specs/result_spec.hpp"

namespace safednn::detail {

SAFEDNN_INLINE ResultSpec::ResultSpec(DataType type, const ResultArguments& arguments,
                                      bool takes_integers)
    : type_(takes_integers ? type : floating_point(type)),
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

SAFEDNN_INLINE UnarySpec::UnarySpec(DataType type, const UnaryArguments& arguments,
                                    bool takes_integers)
    : ResultSpec(type, arguments, takes_integers),
      input_(given(arguments.input, "input")),
      input_gradient_(
          gradient_layout("input_gradient", arguments.input_gradient, input_, trains())) {}

SAFEDNN_INLINE std::string UnarySpec::describe(const char* name,
                                               const std::string& settings) const {
  return message(name, '<', type(), ">: input ", input_, ", output ", output(), settings,
                 describe_gradients());
}

SAFEDNN_INLINE BinarySpec::BinarySpec(DataType type, const BinaryArguments& arguments,
                                      bool takes_integers)
    : ResultSpec(type, arguments, takes_integers),
      left_(given(arguments.left, "left")),
      right_(given(arguments.right, "right")),
      left_gradient_(gradient_layout("left_gradient", arguments.left_gradient, left_, trains())),
      right_gradient_(
          gradient_layout("right_gradient", arguments.right_gradient, right_, trains())),
      left_gradient_type_(gradient_type(arguments.float_left_gradient)),
      right_gradient_type_(gradient_type(arguments.float_right_gradient)) {}

SAFEDNN_INLINE std::string BinarySpec::describe(const char* name) const {
  return message(name, '<', type(), ">: left ", left_, ", right ", right_, ", output ", output(),
                 describe_training(describe_gradient("left", left_gradient_, left_) +
                                   describe_gradient("right", right_gradient_, right_) +
                                   describe_type("left gradient", left_gradient_type_) +
                                   describe_type("right gradient", right_gradient_type_)));
}

}  // namespace safednn::detail
