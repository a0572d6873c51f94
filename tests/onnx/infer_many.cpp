// Usage: infer_many reference|gpu float|half|bfloat16 FOLDER...
// What `infer` does, for many models in one process, since CUDA is slow to start. Each folder has
// model.onnx, and 0.npy, 1.npy... for its inputs. It gets the outputs in TYPE/, or else TYPE/error.

#include <fstream>
#include <iostream>
#include <optional>
#include <string>

#include "../../examples/infer/tensors.hpp"

namespace sd = safednn;

namespace {

void run(const std::optional<sd::Context>& gpu, const std::string& type,
         const std::filesystem::path& folder) {
  sd::OnnxModel model(folder / "model.onnx");
  if (type != "float")
    model = model.precision(type == "half" ? sd::DataType::float16 : sd::DataType::bfloat16);
  infer::Files files;
  for (const sd::OnnxTensor& input : model.inputs())
    files.emplace(input.name, folder / (std::to_string(files.size()) + ".npy"));
  model = infer::with_shapes_fixed(model, files);
  const sd::Graph graph = model.graph();
  if (!gpu) return infer::run_on_host(model, graph, files, folder / type);
  const std::vector<sd::AnyView> inputs = infer::upload_inputs(*gpu, model, files);
  infer::download_outputs(*gpu, model, sd::dynamic(*gpu, graph).outputs_for(inputs), folder / type);
}

}  // namespace

int main(int argc, char** argv) try {
  const std::vector<std::string> arguments(argv, argv + argc);
  std::optional<sd::Context> gpu;
  if (arguments.at(1) == "gpu") gpu.emplace();
  for (std::size_t i = 3; i < arguments.size(); ++i) {
    const std::filesystem::path folder = arguments[i], results = folder / arguments[2];
    std::filesystem::remove_all(results);
    std::filesystem::create_directory(results);
    try {
      run(gpu, arguments[2], folder);
    } catch (const sd::Error& error) {
      std::ofstream(results / "error") << error.what();
    }
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
