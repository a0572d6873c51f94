#pragma once

// All that keeps a model from running, found before any size is known.

#include <algorithm>
#include <cstddef>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "safednn/detail/onnx/program.hpp"
#include "safednn/detail/onnx/rules.hpp"

namespace safednn::detail::onnx {

inline constexpr std::int64_t oldest_opset = 11;

inline char use_of(const Step& step, std::size_t input) {
  const Rule* const rule = rule_of(step.node);
  return rule != nullptr ? rule->input(input) : 'x';
}

/// For each slot, whether the host needs its values. A condition that is computed from data does
/// not count, since nobody would fix that data.
inline std::vector<bool> needed_on_host(const Program& program) {
  std::vector<bool> is_needed(program.constants.size()), is_input(is_needed.size());
  for (const auto& input : program.inputs) is_input[input.second] = true;
  for (auto step = program.steps.rbegin(); step != program.steps.rend(); ++step) {
    const bool is_folded = std::any_of(step->outputs.begin(), step->outputs.end(), [&](Slot slot) {
      return slot != absent && is_needed[slot];
    });
    for (std::size_t i = 0; i < step->inputs.size(); ++i) {
      const char use = use_of(*step, i);
      if (i == 0 && step->node.op == "If" && !is_input[step->inputs[0]]) continue;
      if (step->inputs[i] != absent && (use == 'h' || (is_folded && use != 't')))
        is_needed[step->inputs[i]] = true;
    }
  }
  return is_needed;
}

class Obstacles {
 public:
  /// Throws `Unsupported` with all of them.
  static void require_none(const Program& program, const std::string& model) {
    const Obstacles found(program);
    if (found.places_.empty()) return;
    std::string text = message("cannot run ", model, ':');
    for (const auto& [cause, places] : found.places_)
      text += message("\n  ", cause, "\n    ", join(places, "\n    "));
    throw Unsupported(text);
  }

 private:
  explicit Obstacles(const Program& program) : depends_on_(program.constants.size()) {
    if (program.opset < oldest_opset)
      add(message("Opsets before ", oldest_opset,
                  " are not supported. Export it for a later one, or use onnx.version_converter."),
          message("the model has opset ", program.opset));
    for (const auto& [port, slot] : program.inputs) {
      const std::string place = "input " + quoted_name(port.name);
      check_type(port.element, place);
      if (program.constants[slot]) continue;
      depends_on_[slot] = &port;
      if (port.element.type() && (!port.shape || port.shape->size() > max_rank))
        add(message("An input needs a known rank, of at most ", max_rank,
                    ". Export it with a shape."),
            place);
    }
    for (const std::optional<StoredTensor>& constant : program.constants) {
      if (constant) check_tensor(*constant, "constant " + quoted_name(constant->name));
    }
    for (const Step& step : program.steps) check(step);
    for (const auto& output : program.outputs)
      check_type(output.first.element, "output " + quoted_name(output.first.name));
  }

  void add(const std::string& cause, std::string place) {
    places_[cause].push_back(std::move(place));
  }

  void check_type(const ElementType& element, const std::string& place) {
    if (!element.type())
      add("These types are not supported. Use floats of 16 to 64 bits, bool, int8, uint8, int32 or "
          "int64.",
          place + ": " + element.name());
  }

  void check_tensor(const StoredTensor& tensor, const std::string& place) {
    check_type(tensor.element, place);
    if (tensor.element.type() && !tensor.values)
      add(message("A tensor may have at most ", max_rank, " axes. Merge some."), place);
  }

  void check(const Step& step) {
    const Node& node = step.node;
    const Port* source = nullptr;
    for (std::size_t i = 0; i < step.inputs.size(); ++i) {
      if (step.inputs[i] == absent) continue;
      const char use = use_of(step, i);
      const Port* const input = depends_on_[step.inputs[i]];
      if (use == '-')
        add(other_forms,
            message(node.title(), ": its input ", i, ", ", quoted_name(node.inputs[i])));
      if (use == 'h' && input != nullptr)
        add(node.op == "If" ? control_flow
                            : "A shape or a setting depends on an input's values. Give that input "
                              "to fixed(), or "
                              "export the model with a constant there.",
            message(node.title(), ": its input ", i, " depends on ", quoted_name(input->name)));
      if (source == nullptr && use != 't' && use != 'h') source = input;
    }
    for (const Slot slot : step.outputs) {
      if (slot != absent) depends_on_[slot] = source;
    }
    const Rule* const rule = rule_of(node);
    if (rule == nullptr) return add(cause_for(node), node.title());
    for (std::size_t i = rule->outputs; i < step.outputs.size(); ++i) {
      if (step.outputs[i] != absent) add(other_forms, message(node.title(), ": its output ", i));
    }
    for (const Attribute& attribute : node.attributes) check(node, attribute, rule->attributes);
    const char* const objection = rule->objection != nullptr ? rule->objection(node) : nullptr;
    if (objection != nullptr) add(other_forms, message(node.title(), ": ", objection));
  }

  static const char* cause_for(const Node& node) {
    if (node.has_graph()) return control_flow;
    if (node.op.find("Sequence") != std::string::npos && node.op != "ReverseSequence")
      return "Sequences are not supported. Export the model with optimize=True.";
    for (const char* op : {"NonZero", "NonMaxSuppression", "Unique", "Compress"}) {
      if (node.op == op)
        return "The shapes of these results depend on data. End the model before them, and do the "
               "rest on the host.";
    }
    return "These operators are not supported. Export the model without them.";
  }

  void check(const Node& node, const Attribute& attribute, std::string_view known) {
    if (attribute.tensor) check_tensor(*attribute.tensor, node.title());
    const std::string value =
        join(attribute.texts, ",") + join(attribute.integers, ",") + join(attribute.reals, ",");
    if ((attribute.name == "to" || attribute.name == "dtype") && attribute.integers.size() == 1)
      check_type(ElementType(attribute.integers[0]), node.title());
    while (!known.empty()) {
      std::string_view values = take_field(known, ' ');
      if (take_field(values, '=') != attribute.name) continue;
      if (values.empty()) return;
      while (!values.empty()) {
        if (take_field(values, '|') == value) return;
      }
    }
    add(other_forms,
        message(node.title(), ": ", quoted_name(attribute.name), " = ", quoted_name(value)));
  }

  static constexpr const char* control_flow =
      "Control flow is not supported, unless an If depends only on shapes and fixed() inputs. "
      "Export each branch and body as a model.";
  static constexpr const char* other_forms =
      "These forms of operators are not supported. Export the model without them.";

  std::vector<const Port*> depends_on_;  // For each slot, an input whose values it needs.
  std::map<std::string, std::vector<std::string>> places_;
};

}  // namespace safednn::detail::onnx
