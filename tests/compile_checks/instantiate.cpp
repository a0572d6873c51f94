// A compiler checks a template only where it is used, so this uses each operation. It is never run.

// Names that many programs have, and that the library's own calls must not find.
#include <cuda_runtime_api.h>
void check(cudaError_t status, const char* call);
bool succeeded(cudaError_t status);
bool is_capturing(cudaStream_t stream);
bool is_per_thread(cudaStream_t stream);
void on_stream(cudaStream_t stream);
void throw_cuda_error(cudaError_t status, const char* call);
int device_attribute(cudaDeviceAttr attribute, int device);

#include <safednn/safednn.hpp>

namespace sd = safednn;

using Tensor = sd::Tensor<sd::half>;

sd::Tensor<float> convolve(const sd::Context& gpu, const Tensor& x, const Tensor& w,
                           const Tensor& b, Tensor& dw) {
  const auto convolution = sd::convolution<sd::half>()
                               .input(x.layout())
                               .filter(w.layout())
                               .padding({1, 1})
                               .bias()
                               .training()
                               .build(gpu);
  const auto y = convolution(x, w, sd::bias(b));
  convolution.backward_filter(x, y, sd::accumulate(dw));
  const auto pooling = sd::max_pooling<sd::half>().input(y.layout()).window({2, 2}).build(gpu);
  return sd::convert<float>(gpu, pooling(y));
}

void attend(const sd::Context& gpu, const Tensor& x, Tensor& dq, Tensor& dk, Tensor& dv) {
  const sd::Layout& layout = x.layout();
  const auto attention =
      sd::attention<sd::half>().query(layout).key(layout).value(layout).training().build(gpu);
  sd::Saved saved(attention);
  Tensor o = attention(x, x, x);
  attention.forward(x, x, x, o, saved);
  attention.backward(x, x, x, o, sd::adopt_saved(attention, x), o, dq, dk, dv);
}

void project(const sd::Context& gpu, const Tensor& x, Tensor& dx) {
  const auto layer = sd::multi_head_attention<sd::half>()
                         .heads(8)
                         .query(x.layout())
                         .causal()
                         .weights(sd::init::xavier(/*seed=*/1))
                         .training()
                         .build(gpu);
  sd::Saved saved(layer);
  Tensor y = layer(x);
  layer.forward(x, y, saved);
  layer.backward(x, saved, y, dx, layer.new_gradients());
}

void drop(const sd::Context& gpu, Tensor& x) {
  const auto dropout =
      sd::dropout<sd::half>().input(x.layout()).probability(0.1).seed(1).build(gpu);
  sd::Saved saved(dropout);
  dropout.forward(x, x, saved);
  dropout.backward(x, saved, x);
}

Tensor pool_any_batch(const sd::Context& gpu, const Tensor& x) {
  auto pooling = sd::dynamic(gpu, [](const sd::Layout& input) {
    return sd::average_pooling<sd::half>().input(input).window({2, 2});
  });
  pooling.warm_up(1, 8, [](std::int64_t n) { return sd::Layout({n, 3, 8, 8}); });
  return pooling(x);
}

sd::ConvolutionDescriptor<float> describe(const sd::TensorDescriptor<float>& x,
                                          const sd::FilterDescriptor<float>& w) {
  return sd::convolution<float>().input(x).filter(w).descriptor();
}

bool matches(const sd::PoolingSpec& spec, const sd::HostTensor<float>& y) {
  sd::save_npy("y.npy", y);
  return sd::compare(y, sd::reference::forward(spec, sd::load_npy<float>("x.npy")), 1e-6).ok();
}

sd::AnyTensor convolve_any_type(const sd::Context& gpu, const sd::AnyView& x,
                                const sd::AnyTensor& w) {
  return sd::convolution(x.type()).input(x.layout()).filter(w.layout()).build(gpu)(x, w);
}

template <class Builder>
Tensor apply(const sd::Context& gpu, const Builder& builder, const Tensor& x) {
  return builder.input(x.layout()).build(gpu)(x);
}

void layers(const sd::Context& gpu, Tensor& x, sd::Tensor<float>& p) {
  using sd::half;
  const sd::Layout& layout = x.layout();
  x = apply(gpu, sd::activation<half>(sd::Activation::gelu()), x);
  x = apply(gpu, sd::reduction<half>(sd::Reducer::sum).axes({0, -1}), x);
  x = apply(gpu, sd::softmax<half>().axis(1), x);
  x = apply(gpu, sd::group_norm<half>().groups(2), x);
  x = apply(gpu, sd::local_response_norm<half>().size(5), x);
  x = apply(gpu, sd::lstm<half>().hidden_size(8).weights(sd::init::xavier(1)), x);
  x = sd::arithmetic<half>(sd::Operator::add).left(layout).right({1}).build(gpu)(x, x);
  x = sd::matmul<half>().left(layout).right(layout).build(gpu)(x, x);
  x = sd::linear<half>().input(layout).weight(layout).bias().build(gpu)(x, x, sd::bias(x));
  x = apply(gpu, sd::affine_grid<half>().size({8, 8}), x);
  x = sd::grid_sample<half>().input(layout).grid(layout).build(gpu)(x, x);
  x = apply(gpu, sd::unary<half>(sd::Function::exp), x);
  const auto less =
      sd::relation<half>(sd::Relation::less).left(layout).right(layout).build(gpu)(x, x);
  x = sd::where<half>().condition(layout).left(layout).right(layout).build(gpu)(less, x, x);
  x = apply(gpu, sd::resize<half>().scale({2, 2}), x);
  x = apply(gpu, sd::pad<half>().before({1}), x);
  x = apply(gpu, sd::slice<half>().range(0, 0, 1), x);
  x = apply(gpu, sd::space_to_depth<half>().block(2), x);
  x = apply(gpu, sd::cumulative_sum<half>().axis(0), x);
  const auto best = sd::top_k<half>().input(layout).k(1).build(gpu)(x);
  x = sd::gather<half>().input(layout).indices(layout).axis(0).build(gpu)(x, best.indices);
  x = sd::scatter_elements<half>().input(layout).indices(layout).axis(0).build(gpu)(x, best.indices,
                                                                                    x);
  const auto parts = sd::split<half>().input(layout).axis(0).parts(2).build(gpu)(x);
  x = sd::concat<half>().inputs({layout, layout}).axis(0).build(gpu)(parts);
  const auto labels = sd::argmax<half>().input(layout).build(gpu)(x);
  p = sd::cross_entropy<half>().input(layout).labels<std::int64_t>({8}).build(gpu)(x, labels);
  p = sd::ctc_loss<half>().input(layout).labels({8, 2}).build(gpu)(x, labels, sd::lengths(labels));
  sd::sgd<half>().parameter(layout).learning_rate(0.1).build(gpu).step(x, x);
  sd::batch_norm_folding<half>().filter(layout).build(gpu).forward(x, x, x, sd::scale(p));
  const auto norm = sd::batch_norm<half>().input(layout).momentum(0.5).training().build(gpu);
  sd::Saved saved(norm);
  norm.forward(x, x, saved, {sd::scale(p), sd::running_mean(p)});
  norm.backward(x, saved, x, sd::accumulate(x), p, p, sd::scale(p));
}

sd::Tensor<std::int32_t> decode(const sd::Context& gpu, Tensor& x, Tensor& cache,
                                const sd::Tensor<std::int32_t>& at) {
  const sd::Layout& layout = x.layout();
  const auto rotary = sd::rotary<sd::half>()
                          .input(layout)
                          .positions(at.layout())
                          .llama3_scaling(32, 1, 4, 8192)
                          .training()
                          .build(gpu);
  rotary.backward(rotary(x, sd::positions(at)), sd::accumulate(x), sd::positions(at));
  sd::cache_append<sd::half>()
      .input(layout)
      .cache(cache.layout())
      .build(gpu)
      .forward(x, cache, sd::positions(at));
  return sd::sampling<sd::half>().input(layout).top_k(50).top_p(0.9).seed(1).build(gpu)(x);
}

sd::AnyTensor graph(const sd::Context& gpu, const sd::Tensor<std::int32_t>& ids, Tensor& x) {
  x = sd::embedding<sd::half>().indices(ids.layout()).table(x.layout()).build(gpu)(ids, x);
  sd::Graph g;
  const sd::Symbol w = g.constant<sd::half>(sd::HostTensor<float>({8, 8}));
  const sd::Symbol y =
      g.apply(sd::linear<sd::half>(), g.input<sd::half>(x.layout()), w, {sd::bias(w)});
  g.output(relu(2 * y + g.constant(x)).to<float>());
  static_cast<void>(sd::dynamic(gpu, g)(x));
  return g.build(gpu)(x);
}
