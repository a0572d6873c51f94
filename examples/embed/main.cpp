// Attention, forward and backward, on a packed QKV buffer, inside a program that owns every
// pointer, the stream, the cuDNN handle and the workspace.

#include <cmath>
#include <cstddef>
#include <cstdlib>
#include <exception>
#include <iostream>
#include <memory>
#include <safednn/safednn.hpp>
#include <vector>

namespace sd = safednn;

namespace {

constexpr int batch = 2, tokens = 128, heads = 4, head_size = 64, width = heads * head_size;

// The program as it was: plain CUDA.

class Model {
 public:
  Model() {
    sd::check(cudaStreamCreate(&stream), "cudaStreamCreate");
    sd::check(cudnnCreate(&handle), "cudnnCreate");
    sd::check(cudnnSetStream(handle, stream), "cudnnSetStream");
  }
  Model(const Model&) = delete;
  Model& operator=(const Model&) = delete;
  ~Model() {
    for (void* block : blocks_) cudaFree(block);
    cudnnDestroy(handle);
    cudaStreamDestroy(stream);
  }

  template <class T>
  T* allocate(std::size_t count) {
    sd::check(cudaMalloc(&blocks_.emplace_back(), count * sizeof(T)), "cudaMalloc");
    return static_cast<T*>(blocks_.back());
  }

  sd::half* noise(std::size_t count) {
    std::vector<sd::half> values(count);
    for (std::size_t i = 0; i < count; ++i) values[i] = std::sin(static_cast<double>(i * i));
    auto* const memory = allocate<sd::half>(count);
    sd::check(cudaMemcpy(memory, values.data(), count * sizeof(sd::half), cudaMemcpyDefault),
              "cudaMemcpy");
    return memory;
  }

  cudaStream_t stream = nullptr;
  cudnnHandle_t handle = nullptr;

 private:
  std::vector<void*> blocks_;
};

// What it adds. The resource is optional: it turns "allocates nothing" into a guarantee.

struct NoMemory final : sd::MemoryResource {
  void* allocate(std::size_t /*bytes*/, cudaStream_t /*stream*/) override {
    ++requests;
    return nullptr;
  }
  void deallocate(void* /*memory*/, std::size_t /*bytes*/,
                  cudaStream_t /*stream*/) noexcept override {}

  int requests = 0;
};

/// (B, H, S, D) in a buffer with `row` elements for each token.
sd::Layout heads_in_rows_of(int row) {
  return sd::Layout::strided({batch, heads, tokens, head_size}, {tokens * row, head_size, row, 1});
}

bool run(Model& model) {
  constexpr std::size_t count = std::size_t{batch} * tokens * width;
  const sd::half* const qkv = model.noise(3 * count);  // (B, S, 3, H, D)
  const sd::half* const d_out = model.noise(count);    // (B, S, H, D)
  auto* const d_qkv = model.allocate<sd::half>(3 * count);
  auto* const out = model.allocate<sd::half>(count);

  const auto no_memory = std::make_shared<NoMemory>();
  const sd::Context gpu = sd::Context::on_handle(model.handle, no_memory);
  const sd::Layout packed = heads_in_rows_of(3 * width);
  const sd::Layout plain = heads_in_rows_of(width);
  const auto attention = sd::attention<sd::half>()
                             .query(packed)
                             .key(packed)
                             .value(packed)
                             .output(plain)
                             .causal()
                             .training()
                             .policy(sd::Policy().caller_workspace())
                             .build(gpu);
  const int requests_in_build = no_memory->requests;  // On an untested GPU, to verify its plans.

  const auto bytes = [&](std::size_t size) {
    return sd::view(model.allocate<std::byte>(size), {size});
  };
  const auto workspace = sd::workspace(bytes(attention.workspace_bytes()));
  sd::Saved saved(attention, bytes(attention.saved_bytes()));

  const auto part = [&](auto* buffer, std::ptrdiff_t i) {
    return sd::view(buffer + i * width, packed);
  };
  const auto q = part(qkv, 0), k = part(qkv, 1), v = part(qkv, 2);
  const auto dq = part(d_qkv, 0), dk = part(d_qkv, 1), dv = part(d_qkv, 2);
  const auto o = sd::view(out, plain);
  const auto d_o = sd::view(d_out, plain);
  attention.forward(q, k, v, o, saved, workspace);
  attention.backward(q, k, v, o, saved, d_o, dq, dk, dv, workspace);
  sd::check(cudaStreamSynchronize(model.stream), "cudaStreamSynchronize");

  // The rest checks the results against the reference.
  const auto host = [&](const auto& view) { return gpu.download_as<double>(view); };
  const auto matches = [&](const char* name, const auto& view,
                           const sd::HostTensor<double>& expected) {
    const sd::Comparison comparison = sd::compare(host(view), expected, 1e-2);
    std::cout << name << ": " << comparison << '\n';
    return comparison.ok();
  };
  const auto gradients =
      sd::reference::backward(attention.spec(), host(q), host(k), host(v), host(d_o));
  std::cout << attention.explain() << "\nThe program lent " << attention.workspace_bytes()
            << " bytes of workspace and " << attention.saved_bytes()
            << " to save in.\nThe library asked for device memory " << requests_in_build
            << " times in build(), and " << no_memory->requests - requests_in_build
            << " times since.\n";
  return matches("O", o, sd::reference::forward(attention.spec(), host(q), host(k), host(v))) &&
         matches("dQ", dq, gradients.query) && matches("dK", dk, gradients.key) &&
         matches("dV", dv, gradients.value);
}

}  // namespace

int main() {
  try {
    Model model;
    return run(model) ? EXIT_SUCCESS : EXIT_FAILURE;
  } catch (const std::exception& error) {
    std::cerr << "embed: " << error.what() << '\n';
    return EXIT_FAILURE;
  }
}
