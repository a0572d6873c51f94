// One convolution, for compile_time.py. safednn.cpp is the same program on safednn.

#include <cudnn_frontend.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <unordered_map>

namespace fe = cudnn_frontend;

int main() {
  cudnnHandle_t handle = nullptr;
  cudnnCreate(&handle);
  fe::graph::Graph graph;
  graph.set_io_data_type(fe::DataType_t::HALF).set_compute_data_type(fe::DataType_t::FLOAT);
  const auto x = graph.tensor(
      fe::graph::Tensor_attributes().set_dim({32, 256, 14, 14}).set_stride({50176, 1, 3584, 256}));
  const auto w = graph.tensor(
      fe::graph::Tensor_attributes().set_dim({256, 256, 3, 3}).set_stride({2304, 1, 768, 256}));
  const auto y = graph.conv_fprop(
      x, w,
      fe::graph::Conv_fprop_attributes().set_padding({1, 1}).set_stride({1, 1}).set_dilation(
          {1, 1}));
  y->set_output(true);
  if (graph.build(handle, {fe::HeurMode_t::A}).is_bad()) return 1;

  const auto zeros = [](std::int64_t bytes) {
    void* memory = nullptr;
    cudaMalloc(&memory, static_cast<std::size_t>(bytes));
    cudaMemset(memory, 0, static_cast<std::size_t>(bytes));
    return memory;
  };
  std::unordered_map<std::shared_ptr<fe::graph::Tensor_attributes>, void*> operands;
  for (const auto& tensor : {x, w, y}) operands[tensor] = zeros(2 * tensor->get_volume());
  if (graph.execute(handle, operands, zeros(graph.get_workspace_size())).is_bad()) return 1;
  return cudaDeviceSynchronize();
}
