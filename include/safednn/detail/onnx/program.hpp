#pragma once

// A model as the steps that its outputs need, with numbers for the names of its values.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <optional>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "safednn/detail/onnx/file.hpp"
#include "safednn/detail/onnx/reader.hpp"

namespace safednn::detail::onnx {

using Slot = std::size_t;
inline constexpr Slot absent = SIZE_MAX;

/// The condition of an `If`, and which of its branches.
struct Guard {
  Slot condition;
  bool holds;
};

struct Step {
  Node node;
  std::vector<Slot> inputs, outputs;  ///< An output that nothing needs is absent too.
  std::vector<Guard> guards{};        ///< Of the branches that it lies in.
};

struct Program {
  std::int64_t opset;
  std::vector<std::optional<StoredTensor>> constants;  ///< For each slot.
  std::vector<Step> steps;
  std::vector<std::pair<Port, Slot>> inputs, outputs;

  Slot add(std::optional<StoredTensor> constant = std::nullopt) {
    constants.push_back(std::move(constant));
    return constants.size() - 1;
  }

  void drop_unneeded() {
    std::vector<bool> is_needed(constants.size());
    for (const auto& output : outputs) is_needed[output.second] = true;
    std::vector<Step> kept;
    bool keeps_all = false;  // The body of a loop may read anything before it.
    for (auto step = steps.rbegin(); step != steps.rend(); ++step) {
      bool runs = keeps_all;
      for (Slot& slot : step->outputs) {
        if (slot != absent && !is_needed[slot]) slot = absent;
        runs = runs || slot != absent;
      }
      if (!runs) continue;
      for (const Slot slot : step->inputs) {
        if (slot != absent) is_needed[slot] = true;
      }
      keeps_all = keeps_all || step->node.has_graph();
      kept.push_back(std::move(*step));
    }
    steps.assign(std::make_move_iterator(kept.rbegin()), std::make_move_iterator(kept.rend()));
    for (Slot slot = 0; slot < is_needed.size(); ++slot) {
      if (!is_needed[slot]) constants[slot].reset();
    }
  }
};

/// Throws `FileError` unless each value is written once, and before it is read.
class Linker {
 public:
  [[nodiscard]] static Program link(File file) {
    Linker linker(file.opset);
    Program& program = linker.program_;
    for (const StoredTensor& tensor : file.initializers) linker.define(tensor.name, tensor);
    for (Port& port : file.inputs) {
      const auto known = linker.slots_.find(port.name);
      if (known != linker.slots_.end() && program.constants[known->second])
        continue;  // It has a default.
      const Slot slot = linker.define(port.name);
      program.inputs.emplace_back(std::move(port), slot);
    }
    for (Node& node : file.nodes) linker.add(std::move(node));
    for (Port& port : file.outputs) {
      const Slot slot = linker.find(port.name, "the list of outputs");
      program.outputs.emplace_back(std::move(port), slot);
    }
    return std::move(program);
  }

 private:
  explicit Linker(std::int64_t opset) : program_{opset, {}, {}, {}, {}} {}

  Slot name(const std::string& name, Slot slot) {
    if (!slots_.emplace(name, slot).second)
      refuse_damaged("it defines ", quoted_name(name), " twice");
    return slot;
  }
  Slot define(const std::string& text, std::optional<StoredTensor> constant = std::nullopt) {
    return name(text, program_.add(std::move(constant)));
  }

  [[nodiscard]] Slot find(const std::string& name, const std::string& reader) const {
    const auto found = slots_.find(name);
    require<FileError>(found != slots_.end(), [&] {
      return message(
          reader, " reads ", quoted_name(name),
          ", which nothing before it defines. Sort the nodes, or export the model again.");
    });
    return found->second;
  }

  // NOLINTBEGIN(misc-no-recursion): the reader limits the nesting.
  /// Makes steps of both branches of an `If`, and operands of their results.
  void add_branches(Node& node, Step& step) {
    const std::array branches{node.find("then_branch"), node.find("else_branch")};
    for (const Attribute* const one : branches) {
      if (one == nullptr || !one->graph || one->graph->outputs.size() != node.outputs.size() ||
          step.inputs.size() != 1 || step.inputs[0] == absent)
        refuse_damaged(node.title(), " lacks a condition, a branch or a result");
    }
    for (const Attribute* const one : branches) {
      const File& branch = *one->graph;
      guards_.push_back({step.inputs[0], one == branches[0]});
      for (const StoredTensor& tensor : branch.initializers) define(tensor.name, tensor);
      for (const Node& inner : branch.nodes) add(inner);
      for (const Port& port : branch.outputs) step.inputs.push_back(find(port.name, node.title()));
      guards_.pop_back();
      for (const StoredTensor& tensor : branch.initializers) slots_.erase(tensor.name);
      for (const Node& inner : branch.nodes) {
        for (const std::string& output : inner.outputs) slots_.erase(output);
      }
    }
    node.attributes.clear();
  }

  void add(Node node) {
    Step step;
    step.guards = guards_;
    for (const std::string& input : node.inputs)
      step.inputs.push_back(input.empty()             ? absent
                            : slots_.count(input) > 0 ? slots_[input]
                                                      : find(input, node.title()));
    if (node.op == "If") add_branches(node, step);
    if (node.outputs.size() == 1 && node.op == "Identity" && step.inputs.size() == 1 &&
        step.inputs[0] != absent) {
      name(node.outputs[0], step.inputs[0]);
    } else if (node.outputs.size() == 1 && node.op == "Constant" && node.attributes.size() == 1) {
      define(node.outputs[0], constant_in(node.attributes[0], node.outputs[0]));
    } else {
      for (const std::string& output : node.outputs)
        step.outputs.push_back(output.empty() ? absent : define(output));
      step.node = std::move(node);
      program_.steps.push_back(std::move(step));
    }
  }
  // NOLINTEND(misc-no-recursion)

  static StoredTensor constant_in(const Attribute& given, const std::string& name) {
    if (given.tensor) return {name, given.tensor->element, given.tensor->values};
    const bool is_list = given.name == "value_ints" || given.name == "value_floats";
    const bool is_real = starts_with(given.name, "value_float");
    const std::size_t count = is_real ? given.reals.size() : given.integers.size();
    if (!is_list && count != 1) return {name, ElementType()};
    const Shape shape = is_list ? Shape{count} : Shape();
    if (is_real)
      return {name, ElementType::float32(),
              HostConstant::of({shape, given.reals}, DataType::float32, shape)};
    return {name, ElementType::int64(),
            HostConstant::stored(DataType::int64, shape, HostConstant::shared(given.integers))};
  }

  Program program_;
  std::unordered_map<std::string, Slot> slots_;
  std::vector<Guard> guards_;
};

}  // namespace safednn::detail::onnx
