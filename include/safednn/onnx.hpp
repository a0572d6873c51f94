#pragma once

// Networks from ONNX files. Optional: it needs protozero.

#include "safednn/core/hide_macros.hpp"  // First.

#include <algorithm>
#include <cstddef>
#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "safednn/detail/onnx/importer.hpp"
#include "safednn/detail/onnx/obstacles.hpp"
#include "safednn/detail/onnx/read_program.hpp"
#include "safednn/graph/dynamic.hpp"

namespace safednn {

/// An input or an output of a model, as its file declares it.
struct OnnxTensor {
  std::string name;
  std::string onnx_type;         ///< Such as "float" or "bool".
  std::optional<DataType> type;  ///< A bool is a `uint8_t` of 0 or 1. None if the library lacks it.
  std::vector<Dimension> shape;

  /// For an input: a shape or a setting depends on its values, so it must be `fixed()`.
  bool must_be_fixed = false;

  friend std::ostream& operator<<(std::ostream& out, const OnnxTensor& tensor) {
    return out << tensor.name << ": " << tensor.onnx_type << '[' << detail::join(tensor.shape, ",")
               << ']';
  }
};

/// A model of opset 11 or later, with its weights in host memory. Copies share those. As with a
/// builder, each setter returns a changed copy.
class OnnxModel {
 public:
  /// Reads the file, and any external weights. Throws `FileError`.
  explicit OnnxModel(const std::filesystem::path& path)
      : title_(detail::message(path)),
        program_(std::make_shared<const Program>(detail::onnx::read_program(path))) {}

  /// In the order in which the graph takes them. Those that are fixed are left out.
  [[nodiscard]] std::vector<OnnxTensor> inputs() const {
    const std::vector<bool> on_host = detail::onnx::needed_on_host(program());
    std::vector<OnnxTensor> all;
    for (const auto& [port, slot] : program().inputs) {
      if (fixed_.count(slot) == 0) all.push_back(described(port, on_host[slot]));
    }
    return all;
  }

  /// In the order in which the graph gives them. They are packed.
  [[nodiscard]] std::vector<OnnxTensor> outputs() const {
    std::vector<OnnxTensor> all;
    for (const auto& output : program().outputs) all.push_back(described(output.first, false));
    return all;
  }

  /// Computes the model's floats in `half` or `bfloat16`, except where they might overflow. The
  /// inputs and the outputs keep their types.
  [[nodiscard]] OnnxModel precision(DataType type) const {
    detail::require(type == DataType::float32 || detail::is_16_bit_float(type), [&] {
      return detail::message("precision(", type, "): give half, bfloat16 or float.");
    });
    OnnxModel copy = *this;
    copy.precision_.lowered = type;
    return copy;
  }

  /// Whatever the precision, the nodes with this name or this operator compute in float.
  [[nodiscard]] OnnxModel in_float(const std::string& name) const {
    const auto is_meant = [&](const detail::onnx::Step& step) {
      return step.node.name == name || step.node.op == name;
    };
    detail::require(
        !name.empty() && std::any_of(program().steps.begin(), program().steps.end(), is_meant),
        [&] {
          return detail::message("in_float: ", title_, " has no node or operator ",
                                 detail::quoted_name(name),
                                 ". Give a node's whole name, or an operator such as \"MatMul\".");
        });
    OnnxModel copy = *this;
    copy.precision_.in_float.insert(name);
    return copy;
  }

  /// Makes an input a constant. The values are converted to its type, as by `HostTensor::as`.
  template <class T>
  [[nodiscard]] OnnxModel fixed(const std::string& input, const HostTensor<T>& values) const {
    return detail::with_error_prefix("fixed", [&] {
      const auto& found = input_named(input, values.shape());
      OnnxModel copy = *this;
      detail::with_element_type(*found.first.element.type(), [&](auto zero) {
        using Stored = decltype(zero);
        auto stored = detail::HostConstant::shared(values.template as<Stored>().values());
        copy.fixed_.insert_or_assign(
            found.second, detail::onnx::StoredTensor{
                              input, found.first.element,
                              detail::HostConstant::stored(data_type_of<Stored>, values.shape(),
                                                           std::move(stored))});
      });
      return copy;
    });
  }

  /// With a variable dimension for each that the model names. Throws `Unsupported`, and lists all
  /// the nodes that the library cannot run.
  [[nodiscard]] Graph graph(SourceLocation where = SourceLocation::current()) const {
    Program own = program();
    for (const auto& [slot, values] : fixed_) own.constants[slot] = values;
    detail::onnx::Obstacles::require_none(own, title_);
    std::vector<VariableInput> declared;
    for (const OnnxTensor& input : inputs())
      declared.push_back({input.name, *input.type, input.shape});
    const auto importer =
        std::make_shared<const detail::onnx::Importer>(std::move(own), precision_);
    return {std::move(declared),
            [importer](Graph& graph, const std::vector<Symbol>& symbols) {
              importer->write(graph, symbols);
            },
            where};
  }

 private:
  using Program = detail::onnx::Program;

  [[nodiscard]] const Program& program() const { return *detail::alive(program_, "OnnxModel"); }

  static OnnxTensor described(const detail::onnx::Port& port, bool must_be_fixed) {
    return {port.name, port.element.name(), port.element.type(),
            port.shape.value_or(std::vector<Dimension>()), must_be_fixed};
  }

  [[nodiscard]] const std::pair<detail::onnx::Port, detail::onnx::Slot>& input_named(
      const std::string& name, const Shape& shape) const {
    std::vector<std::string> names;
    for (const auto& input : program().inputs) {
      const detail::onnx::Port& port = input.first;
      names.push_back(detail::quoted_name(port.name));
      if (port.name != name) continue;
      const auto suits = [](const Dimension& one, std::int64_t extent) {
        return one.is_variable() || one.extent() == extent;
      };
      detail::require(
          port.element.type() && (!port.shape || std::equal(port.shape->begin(), port.shape->end(),
                                                            shape.begin(), shape.end(), suits)),
          [&] {
            return detail::message(
                "the model takes ", described(port, false), ", but the values are ", shape,
                port.element.type() ? ". Give that shape." : ". Export it with another type.");
          });
      return input;
    }
    throw InvalidArgument(detail::message(title_, " has no input ", detail::quoted_name(name),
                                          ". Give one of: ", detail::join(names, ", "), '.'));
  }

  std::string title_;
  std::shared_ptr<const Program> program_;
  std::map<detail::onnx::Slot, detail::onnx::StoredTensor> fixed_;
  detail::onnx::Precision precision_;
};

}  // namespace safednn

#include "safednn/core/restore_macros.hpp"
