#pragma once

// Writes small ONNX files.

#include <fstream>
#include <protozero/pbf_writer.hpp>
#include <safednn/onnx.hpp>
#include <string>
#include <variant>
#include <vector>

#include "support/catch.hpp"
#include "support/random.hpp"

namespace test {

class ModelWriter {
 public:
  using Whole = std::vector<std::int64_t>;
  using Attributes = std::vector<std::pair<std::string, std::variant<Whole, float, std::string>>>;

  static constexpr int float32 = 1, int64 = 7, boolean = 9;

  std::string input(const std::string& name, const std::vector<sd::Dimension>& shape,
                    int type = float32) {
    port(11, name, shape, type);
    return name;
  }

  void output(const std::string& name, int type = float32) { port(12, name, {}, type); }

  template <class T>
  std::string constant(const sd::HostTensor<T>& values) {
    protozero::pbf_writer graph(graph_), tensor(graph, 5);
    tensor.add_packed_int64(1, values.shape().begin(), values.shape().end());
    tensor.add_int32(2, std::is_same_v<T, float> ? float32 : int64);
    tensor.add_bytes(9, reinterpret_cast<const char*>(values.values().data()),
                     values.values().size_bytes());
    std::string name = new_name();
    tensor.add_string(8, name);
    return name;
  }
  std::string number(double value) {
    return constant(sd::HostTensor<float>({}, {static_cast<float>(value)}));
  }
  std::string list(const Whole& values) {
    return constant(sd::HostTensor<std::int64_t>({values.size()}, values));
  }
  std::string weights(const sd::Shape& shape) { return constant(random_.tensor<float>(shape)); }

  /// A node. Returns the name of its output.
  std::string operator()(const std::string& op, const std::vector<std::string>& inputs,
                         const Attributes& attributes = {}) {
    protozero::pbf_writer graph(graph_), node(graph, 1);
    for (const std::string& name : inputs) node.add_string(1, name);
    std::string name = new_name();
    node.add_string(2, name);
    node.add_string(4, op);
    for (const auto& [key, value] : attributes) {
      protozero::pbf_writer attribute(node, 5);
      attribute.add_string(1, key);
      if (const auto* const all = std::get_if<Whole>(&value))
        attribute.add_packed_int64(8, all->begin(), all->end());
      if (const auto* const real = std::get_if<float>(&value)) attribute.add_float(2, *real);
      if (const auto* const text = std::get_if<std::string>(&value)) attribute.add_string(4, *text);
    }
    return name;
  }

  [[nodiscard]] sd::OnnxModel load(int opset = 17) const {
    std::string bytes;
    protozero::pbf_writer model(bytes);
    model.add_message(7, graph_);
    protozero::pbf_writer(model, 8).add_int64(2, opset);
    const TemporaryFolder folder;
    std::ofstream(folder / "model.onnx", std::ios::binary) << bytes;
    return sd::OnnxModel(folder / "model.onnx");
  }

 private:
  std::string new_name() { return 'v' + std::to_string(names_++); }

  void port(std::uint32_t field, const std::string& name, const std::vector<sd::Dimension>& shape,
            int element) {
    std::string extents;
    for (const sd::Dimension& one : shape) {
      protozero::pbf_writer all(extents), extent(all, 1);
      one.is_variable() ? extent.add_string(2, one.name()) : extent.add_int64(1, one.extent());
    }
    protozero::pbf_writer graph(graph_), value(graph, field);
    value.add_string(1, name);
    protozero::pbf_writer type(value, 2), tensor(type, 1);
    tensor.add_int32(1, element);
    tensor.add_message(2, extents);
  }

  std::string graph_;
  int names_ = 0;
  Random random_;
};

}  // namespace test
