#pragma once

#include <cstddef>
#include <string>
#include <utility>
#include <vector>

#include "safednn/detail/onnx/attention_pattern.hpp"
#include "safednn/detail/onnx/merge_projections.hpp"
#include "safednn/detail/onnx/program.hpp"

namespace safednn::detail::onnx {

/// Writes a program that has no obstacles into a graph, for any sizes. It never changes, so any
/// number of threads may use it.
class Importer {
 public:
  Importer(Program program, Precision precision)
      : program_(std::move(program)), precision_(std::move(precision)) {
    ProjectionMerger::merge(program_, precision_.in_float);
    is_read_.resize(program_.constants.size());
    for (const Step& step : program_.steps) {
      for (const Slot slot : step.inputs) {
        if (slot != absent) is_read_[slot] = true;
      }
    }
    for (const auto& output : program_.outputs) is_read_[output.second] = true;
    for (const std::optional<StoredTensor>& constant : program_.constants) {
      const bool counts = constant && is_read_[is_extreme_.size()];
      is_extreme_.push_back(counts && precision_.is_extreme(*constant->values));
    }
  }

  void write(Graph& graph, const std::vector<Symbol>& inputs) const {
    Writer writer(graph, program_.opset, precision_);
    Operands tensors(program_.constants.size());
    for (Slot slot = 0; slot < tensors.size(); ++slot) {
      const std::optional<StoredTensor>& stored = program_.constants[slot];
      if (stored && is_read_[slot]) tensors[slot] = writer.constant(*stored, is_extreme_[slot]);
    }
    auto input = inputs.begin();
    for (const auto& [port, slot] : program_.inputs) {
      if (!program_.constants[slot])
        tensors[slot] = writer.keep({*input++, std::nullopt, port.element.is_bool()});
    }
    for (const Step& step : program_.steps)
      naming(step.node, [&] { write(writer, step, tensors); });
    for (const auto& [port, slot] : program_.outputs) {
      const Symbol y = tensors[slot]->symbol.to(*port.element.type());
      graph.output(y.laid_out(y.shape()));
    }
  }

 private:
  static void write(Writer& writer, const Step& step, Operands& tensors) {
    for (const Guard& guard : step.guards) {
      const std::optional<double> value = tensors[guard.condition]->number();
      if (!value || (*value != 0) != guard.holds) return;  // The If itself says if it is unknown.
    }
    Operands operands;
    for (const Slot slot : step.inputs)
      operands.push_back(slot != absent ? tensors[slot] : nullptr);
    Operands results = writer.write(step.node, operands);
    for (const auto pattern : {Patterns::simplified, AttentionPattern::simplified}) {
      if (const Tensor* const simpler = results.empty() ? nullptr : pattern(writer, *results[0]))
        results[0] = simpler;
    }
    for (std::size_t i = 0; i < step.outputs.size(); ++i) {
      if (step.outputs[i] == absent) continue;
      require(i < results.size(),
              [&] { return message("it has no output ", i, ". Run onnx.checker on the model."); });
      tensors[step.outputs[i]] = results[i];
    }
  }

  /// An error names the node, in place of the importer's own line.
  template <class Action>
  static void naming(const Node& node, const Action& action) {
    try {
      action();
    } catch (Error& error) {
      std::string text = error.what();
      const std::size_t place = text.rfind(" (");
      if (place != std::string::npos && text.find(".hpp:", place) != std::string::npos)
        text.erase(place);
      reword(error, message(node.title(), ": ", text));
      throw;
    }
  }

  Program program_;
  Precision precision_;
  std::vector<bool> is_read_, is_extreme_;  // For each slot.
};

}  // namespace safednn::detail::onnx
