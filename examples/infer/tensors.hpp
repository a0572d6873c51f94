#pragma once

// A model's inputs and outputs as .npy files, in whatever types the model has.

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <safednn/onnx.hpp>
#include <safednn/safednn.hpp>
#include <string>
#include <vector>

namespace infer {

namespace sd = safednn;

/// For each input's name.
using Files = std::map<std::string, std::filesystem::path>;

/// Returns `visit(T())` for the `T` of `type`.
template <class Visit>
auto with_type(sd::DataType type, const Visit& visit) {
  switch (type) {  // NOLINTNEXTLINE(bugprone-branch-clone): their types differ.
    case sd::DataType::int8: return visit(std::int8_t());
    case sd::DataType::uint8: return visit(std::uint8_t());
    case sd::DataType::int32: return visit(std::int32_t());
    case sd::DataType::int64: return visit(std::int64_t());
    default: return sd::with_float_type(type, visit);
  }
}

template <class T>
sd::HostTensor<T> load(const sd::OnnxTensor& input, const Files& files) {
  sd::HostTensor<T> values = sd::load_npy<T>(files.at(input.name));
  if (input.onnx_type == "bool") {
    for (T& value : values.values())
      value = sd::element_cast<T>(sd::element_cast<double>(value) != 0 ? 1 : 0);
  }
  return values;
}

/// The host has to know the inputs that decide shapes.
inline sd::OnnxModel with_shapes_fixed(sd::OnnxModel model, const Files& files) {
  for (const sd::OnnxTensor& input : model.inputs()) {
    if (input.must_be_fixed && input.type)
      model = with_type(*input.type, [&](auto zero) {
        return model.fixed(input.name, load<decltype(zero)>(input, files));
      });
  }
  return model;
}

/// `name` with %XX in place of each control character, and of each of `others`.
inline std::string escaped(const std::string& name, const std::string& others = "") {
  std::string text;
  for (const char c : name) {
    const auto byte = static_cast<unsigned char>(c);
    const bool is_plain = byte >= ' ' && byte != 0x7f && others.find(c) == std::string::npos;
    text += is_plain
                ? std::string{c}
                : std::string{'%', "0123456789ABCDEF"[byte / 16], "0123456789ABCDEF"[byte % 16]};
  }
  return text;
}

/// Whatever the model calls the output, it is a file of its own, directly in `folder`.
inline std::filesystem::path file_for(const std::filesystem::path& folder, const std::string& name,
                                      std::size_t index) {
  constexpr std::size_t longest = 200;
  const std::string plain = escaped(name, "/\\%");
  return folder / (plain.size() <= longest
                       ? plain + ".npy"
                       : plain.substr(0, longest) + "%-" + std::to_string(index) + ".npy");
}

/// `fetch(i, T())` gives output `i` as a `HostTensor<T>`.
template <class Fetch>
void save_outputs(const sd::OnnxModel& model, const std::filesystem::path& folder,
                  const Fetch& fetch) {
  const std::vector<sd::OnnxTensor> outputs = model.outputs();
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    const std::filesystem::path file = file_for(folder, outputs[i].name, i);
    if (outputs[i].onnx_type == "bool") {
      sd::save_bool_npy(file, fetch(i, std::uint8_t()));
    } else {
      with_type(*outputs[i].type, [&](auto zero) { sd::save_npy(file, fetch(i, zero)); });
    }
  }
}

inline void run_on_host(const sd::OnnxModel& model, const sd::Graph& graph, const Files& files,
                        const std::filesystem::path& folder) {
  std::vector<sd::HostTensor<double>> inputs;
  for (const sd::OnnxTensor& input : model.inputs()) {
    inputs.push_back(with_type(*input.type, [&](auto zero) {
      return load<decltype(zero)>(input, files).template as<double>();
    }));
  }
  const std::vector<sd::HostTensor<double>> outputs =
      sd::reference::forward(graph, std::move(inputs));
  save_outputs(model, folder,
               [&](std::size_t i, auto zero) { return outputs[i].cast<decltype(zero)>(); });
}

inline std::vector<sd::AnyView> upload_inputs(const sd::Context& gpu, const sd::OnnxModel& model,
                                              const Files& files) {
  std::vector<sd::AnyView> inputs;
  for (const sd::OnnxTensor& input : model.inputs()) {
    inputs.push_back(with_type(*input.type, [&](auto zero) -> sd::AnyView {
      return gpu.upload(load<decltype(zero)>(input, files));
    }));
  }
  return inputs;
}

inline void download_outputs(const sd::Context& gpu, const sd::OnnxModel& model,
                             const std::vector<sd::AnyTensor>& outputs,
                             const std::filesystem::path& folder) {
  save_outputs(model, folder,
               [&](std::size_t i, auto zero) { return gpu.download<decltype(zero)>(outputs[i]); });
}

}  // namespace infer
