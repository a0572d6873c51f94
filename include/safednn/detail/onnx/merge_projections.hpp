#pragma once

// The query, the key and the value of an attention come sooner from one product than from three.

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <map>
#include <memory>
#include <numeric>
#include <optional>
#include <set>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "safednn/detail/onnx/program.hpp"

namespace safednn::detail::onnx {

class ProjectionMerger {
 public:
  /// Leaves alone the nodes whose names are `apart`.
  static void merge(Program& program, const std::set<std::string>& apart) {
    ProjectionMerger merger(program);
    std::map<std::tuple<Slot, std::int64_t, DataType>, std::vector<Projection>> by_input;
    for (std::size_t i = 0; i < program.steps.size(); ++i) {
      const std::optional<Projection> found = merger.projection_at(i);
      if (found && apart.count(program.steps[i].node.name) == 0 &&
          apart.count(program.steps[found->last].node.name) == 0)
        by_input[{program.steps[i].inputs[0], found->weight.view.shape()[0],
                  found->weight.source->type}]
            .push_back(*found);
    }
    std::map<std::size_t, std::vector<Step>> replacements;
    for (const auto& [input, group] : by_input) {
      if (group.size() < 2) continue;
      for (const Projection& one : group) replacements[one.product] = replacements[one.last] = {};
      replacements[group[0].product] = merger.merged(std::get<0>(input), group);
    }
    std::vector<Step> steps;
    for (std::size_t i = 0; i < program.steps.size(); ++i) {
      const auto found = replacements.find(i);
      if (found == replacements.end())
        steps.push_back(std::move(program.steps[i]));
      else
        steps.insert(steps.end(), found->second.begin(), found->second.end());
    }
    program.steps = std::move(steps);
  }

 private:
  /// A product with a matrix of weights, and perhaps a bias, whose result is cut into heads.
  struct Projection {
    std::size_t product, last;  // Steps.
    HostConstant weight;
    ElementType element;
    std::optional<HostConstant> bias{};
  };

  explicit ProjectionMerger(Program& program)
      : program_(program), readers_(program.constants.size()) {
    for (std::size_t i = 0; i < program.steps.size(); ++i) {
      for (const Slot slot : program.steps[i].inputs) {
        if (slot != absent) readers_[slot].push_back(i);
      }
    }
    for (const auto& output : program.outputs) readers_[output.second].push_back(absent);
  }

  [[nodiscard]] bool is(std::size_t step, const char* op) const {
    if (step == absent) return false;
    const Step& one = program_.steps[step];
    return one.node.op == op && one.guards.empty() && one.inputs.size() == 2 &&
           one.inputs[0] != absent && one.inputs[1] != absent;
  }

  [[nodiscard]] const std::vector<std::size_t>& readers_of(std::size_t step) const {
    return readers_[program_.steps[step].outputs[0]];
  }

  [[nodiscard]] std::optional<Projection> projection_at(std::size_t step) const {
    if (!is(step, "MatMul")) return std::nullopt;
    const std::optional<StoredTensor>& weight = program_.constants[program_.steps[step].inputs[1]];
    if (!weight || weight->values->view.rank() != 2) return std::nullopt;
    Projection found{step, step, *weight->values, weight->element};
    const Shape& shape = found.weight.view.shape();
    if (shape.empty() || shape[1] % 8 != 0) return std::nullopt;  // The parts must stay aligned.

    if (readers_of(step).size() == 1 && is(readers_of(step)[0], "Add")) {
      found.last = readers_of(step)[0];
      for (const Slot slot : program_.steps[found.last].inputs) {
        if (program_.constants[slot]) found.bias = program_.constants[slot]->values;
      }
      if (!found.bias || found.bias->view != Layout{shape[1]} ||
          found.bias->source->type != found.weight.source->type)
        return std::nullopt;
    }
    for (const std::size_t reader : readers_of(found.last)) {
      const bool scales = is(reader, "Mul") && is(readers_of(reader)[0], "Reshape");
      if (scales || is(reader, "Reshape")) return found;
    }
    return std::nullopt;
  }

  std::vector<Step> merged(Slot input, const std::vector<Projection>& group) {
    std::vector<std::int64_t> widths;
    std::vector<std::optional<HostConstant>> weights, biases;
    std::vector<Slot> results;
    for (const Projection& one : group) {
      widths.push_back(one.weight.view.shape()[1]);
      weights.emplace_back(one.weight);
      biases.push_back(one.bias);
      results.push_back(program_.steps[one.last].outputs[0]);
    }
    const std::string& name = program_.steps[group[0].product].node.name;
    const auto constant = [&](std::int64_t rows, const auto& parts) {
      return program_.add(StoredTensor{
          name, group[0].element, side_by_side(*group[0].element.type(), rows, widths, parts)});
    };
    std::vector<Step> steps{{{"MatMul", name},
                             {input, constant(group[0].weight.view.shape()[0], weights)},
                             {program_.add()}}};
    if (std::any_of(biases.begin(), biases.end(),
                    [](const auto& bias) { return bias.has_value(); }))
      steps.push_back(
          {{"Add", name}, {steps[0].outputs[0], constant(0, biases)}, {program_.add()}});
    steps.push_back(
        {{"Split", name, {{"axis", {-1}}, {"split", widths}}}, {steps.back().outputs[0]}, results});
    return steps;
  }

  /// Matrices, or vectors if `rows` is 0. One that is missing counts as zeros.
  static HostConstant side_by_side(DataType type, std::int64_t rows,
                                   const std::vector<std::int64_t>& widths,
                                   const std::vector<std::optional<HostConstant>>& parts) {
    const std::int64_t width = std::accumulate(widths.begin(), widths.end(), std::int64_t{0});
    const Shape shape = rows > 0 ? Shape{rows, width} : Shape{width};
    const auto make = [=] {
      std::vector<std::byte> all(static_cast<std::size_t>(shape.element_count()) * size_of(type));
      for (std::size_t row = 0, next = 0; next < all.size(); ++row) {
        for (std::size_t i = 0; i < parts.size(); ++i) {
          const std::size_t size = static_cast<std::size_t>(widths[i]) * size_of(type);
          if (parts[i])
            std::memcpy(&all[next],
                        static_cast<const std::byte*>(parts[i]->source->stored.get()) + row * size,
                        size);
          next += size;
        }
      }
      return HostConstant::shared(std::move(all));
    };
    return {std::make_shared<const ConstantSource>(
                ConstantSource{type, shape.element_count(), nullptr, make}),
            shape};
  }

  Program& program_;
  std::vector<std::vector<std::size_t>> readers_;  // For each slot. The caller is absent.
};

}  // namespace safednn::detail::onnx
