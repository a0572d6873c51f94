// The layers of ResNet-50 and BERT-base, at batch 32, and LeNet's step, against PyTorch's.

#include <cmath>

#include "../examples/lenet/digits.hpp"
#include "../examples/lenet/network.hpp"
#include "figures.hpp"
#include "harness.hpp"

namespace {

using Call = std::function<void()>;

/// A layer's calls, which own what they work on. One for inference has no `backward`.
struct Passes {
  Call forward, backward;
};

class Layers {
 public:
  explicit Layers(const sd::Context& gpu) : gpu_(gpu) {}

  /// `kind` is a key of torch_layers.py's `LAYERS`. Where cuDNN has a route, its time is printed.
  template <class Builder>
  void add(const std::string& kind, const Builder& builder) {
    const auto spec = builder.spec();
    const sd::Layout& x = spec.input();
    const std::string name =
        sd::detail::message(kind, ", ", spec.type(), ' ', x.shape(), x.is_packed() ? "" : " NHWC");
    const Passes ours = passes(builder.build(gpu_));
    const sd::Policy on_cudnn = sd::Policy().only_route("cuDNN");
    Passes theirs;
    if (kind != "LSTM" && builder.policy(on_cudnn).check(gpu_).ok()) {
      theirs = passes(builder.policy(on_cudnn).build(gpu_));
    } else if (builder.training(false).policy(on_cudnn).check(gpu_).ok() && kind != "LSTM") {
      theirs = passes(builder.training(false).policy(on_cudnn).build(gpu_));
    }
    for (const bool backward : {false, true}) {
      if (backward && !spec.trains()) break;
      const std::string row = name + (backward ? ", backward" : "");
      const bench::Timing timing = bench::time_graph(gpu_, backward ? ours.backward : ours.forward);
      const Call& other = backward ? theirs.backward : theirs.forward;
      bench::print_row(
          row, timing.microseconds,
          other ? sd::detail::message(
                      "on cuDNN: ", std::round(10 * bench::microseconds(gpu_, other)) / 10, " us")
                : "");
      const auto arguments = bench::Json()
                                 .with("kind", kind)
                                 .with("shape", std::vector(x.shape().begin(), x.shape().end()))
                                 .with("width", spec.output().shape()[spec.output().rank() - 1])
                                 .with("half", spec.type() == sd::DataType::float16)
                                 .with("channels_last", !x.is_packed())
                                 .with("backward", backward);
      cases.push_back(
          bench::timed_case(row, timing).with("torch", "layer").with("arguments", arguments));
    }
  }

  std::vector<bench::Json> cases;

 private:
  [[nodiscard]] sd::AnyView noise(sd::DataType type, const sd::Layout& layout,
                                  float deviation = 1) {
    if (type == sd::DataType::float16)
      return bench::random_tensor<sd::half>(gpu_, layout, ++seed_, deviation).view();
    return bench::random_tensor<float>(gpu_, layout, ++seed_, deviation).view();
  }

  template <class Built>
  Passes passes(Built built) {
    const auto op = std::make_shared<const Built>(std::move(built));
    const auto& spec = op->spec();
    const auto like = [&](const sd::Layout& layout) { return noise(spec.type(), layout); };
    Passes result =
        calls(op, like(spec.input()), like(spec.output()), like(spec.output()), like(spec.input()));
    if (!spec.trains()) result.backward = nullptr;
    result.forward();
    return result;
  }

  template <class Op>
  using Shared = const std::shared_ptr<const Op>&;
  using View = const sd::AnyView&;

  static Passes calls(Shared<sd::AnyPooling> op, View x, View y, View dy, View dx) {
    return {[=] { op->forward(x, y); }, [=] { op->backward(x, dy, dx); }};
  }

  static Passes calls(Shared<sd::Softmax<void>> op, View x, View y, View dy, View dx) {
    return {[=] { op->forward(x, y); }, [=] { op->backward(y, dy, dx); }};
  }

  Passes calls(Shared<sd::Norm<void>> op, View x, View y, View dy, View dx) {
    const sd::NormSpec& spec = op->spec();
    const auto vector = [&] { return noise(spec.parameter_type(), spec.parameters()); };
    const sd::AnyView scale = vector(), d_scale = vector(), d_bias = vector();
    sd::Extras<void> all = sd::scale(scale);
    if (spec.has_bias()) all.add(sd::bias(vector()));
    if (spec.has_running_statistics()) {
      all.add(sd::running_mean(vector()));
      all.add(sd::running_variance(gpu_.zeros(spec.parameter_type(), spec.parameters()).view()));
    }
    if (!spec.trains()) return {[=] { op->forward(x, y, all); }, nullptr};
    const auto saved = std::make_shared<sd::Saved<sd::Norm<void>>>(*op);
    return {[=] { op->forward(x, y, *saved, all); },
            [=] {
              op->spec().has_bias()
                  ? op->backward(x, *saved, dy, dx, d_scale, d_bias, sd::scale(scale))
                  : op->backward(x, *saved, dy, dx, d_scale, sd::scale(scale));
            }};
  }

  Passes calls(Shared<sd::Linear<void>> op, View x, View y, View dy, View dx) {
    const sd::LinearSpec& spec = op->spec();
    const sd::AnyView w = noise(spec.type(), spec.weight(), 0.03F),
                      dw = noise(spec.type(), spec.weight());
    const sd::AnyView b = noise(spec.type(), *spec.bias()), db = noise(spec.type(), *spec.bias());
    return {[=] { op->forward(x, w, y, sd::bias(b)); },
            [=] {
              op->backward_data(dy, w, dx);
              op->backward_weight(x, dy, dw);
              op->backward_bias(dy, db);
            }};
  }

  /// A backward call uses its forward's up, so that is timed with it.
  Passes calls(Shared<sd::Recurrent<void>> op, View x, View y, View dy, View dx) {
    const sd::AnyView dw = noise(x.type(), op->spec().weights());
    const auto saved = std::make_shared<sd::Saved<sd::Recurrent<void>>>(*op);
    return {[=] { op->forward(x, y); },
            [=] {
              op->forward(x, y, *saved);
              op->backward(x, y, *saved, dy, dx, dw);
            }};
  }

  const sd::Context& gpu_;
  unsigned seed_ = 0;
};

void layers(const sd::Context& gpu) {
  constexpr sd::DataType half = sd::DataType::float16, full = sd::DataType::float32;
  const auto nhwc = sd::Layout::channels_last;
  const sd::Shape stem{32, 64, 112, 112}, early{32, 256, 56, 56}, late{32, 2048, 7, 7},
      tokens{32, 128, 768};
  Layers all(gpu);
  all.add("max pooling",
          sd::max_pooling(half).input(nhwc(stem)).window({3, 3}).stride(2).padding(1).training());
  all.add("global average", sd::average_pooling(half).input(nhwc(late)).global().training());
  for (const sd::Shape& shape : {stem, early, late})
    all.add("batch norm", sd::batch_norm(half).input(nhwc(shape)).training());
  all.add("batch norm", sd::batch_norm(full).input(early).training());
  all.add("batch norm inference", sd::batch_norm(half).input(nhwc(early)));
  all.add("instance norm", sd::instance_norm(half).input(early).training());
  all.add("group norm", sd::group_norm(half).input(early).groups(32).training());
  all.add("layer norm", sd::layer_norm(half).input(tokens).training());
  all.add("layer norm", sd::layer_norm(full).input(tokens));
  all.add("RMS norm", sd::rms_norm(half).input(tokens).training());
  all.add("softmax", sd::softmax(half).input({32, 12, 128, 128}).training());
  all.add("log-softmax", sd::log_softmax(half).input({608, 30522}).training());
  const auto linear = [&](const sd::Shape& x, int outputs) {
    return sd::linear(half).input(x).weight({outputs, x[x.rank() - 1]}).bias();
  };
  all.add("linear", linear(tokens, 3072).training());
  all.add("linear", linear(tokens.with(2, 3072), 768).training());
  all.add("linear", linear({32, 2048}, 1000).training());
  all.add("linear and gelu", linear(tokens, 3072).activation(sd::Activation::gelu()));
  all.add("LSTM",
          sd::lstm(half).input(tokens).hidden_size(768).weights(sd::init::xavier(1)).training());
  bench::report_ratio("layers_vs_torch", all.cases, "layers_worst_vs_torch");
}

/// The other operations, beside their routes on cuDNN.
void elementwise(const sd::Context& gpu) {
  const auto x = bench::random_tensor<sd::half>(gpu, {32, 256, 56, 56});
  const auto row = [&](const char* name, const auto& builder, const auto&... operands) {
    const auto time = [&](const char* route) {
      const auto op = builder.policy(sd::Policy().only_route(route)).build(gpu);
      auto y = op(operands...);
      return bench::microseconds(gpu, [&] { op.forward(operands..., y); });
    };
    bench::print_row(name, time(""),
                     sd::detail::message("on cuDNN: ", std::lround(time("cuDNN")), " us"));
  };
  row("relu", sd::activation<sd::half>(sd::Activation::relu()).input(x.layout()), x);
  row("add", sd::arithmetic<sd::half>(sd::Operator::add).left(x.layout()).right(x.layout()), x, x);
  row("mean of each image's channels",
      sd::reduction<sd::half>(sd::Reducer::mean).input(x.layout()).axes({2, 3}), x);
}

void lenet_step(const sd::Context& gpu) {
  lenet::Network network(gpu, 10, sd::Policy().tuned());
  lenet::draw_digits(10, 1).upload(gpu, {0, 1, 2, 3, 4, 5, 6, 7, 8, 9}, network.images,
                                   network.labels);
  const bench::Timing timing = bench::time_graph(gpu, [&] {
    network.forward();
    network.backward();
    network.update();
  });
  bench::print_row("a step of LeNet", timing.microseconds, "");
  bench::report_ratio("lenet_step_vs_torch", {bench::timed_case("LeNet, batch 10, float", timing)
                                                  .with("torch", "lenet")
                                                  .with("arguments", bench::Json())});
}

const bench::Benchmark layers_benchmark("layers", layers,
                                        {"layers_vs_torch", "layers_worst_vs_torch"});
const bench::Benchmark elementwise_benchmark("elementwise", elementwise);
const bench::Benchmark lenet_benchmark("lenet", lenet_step, {"lenet_step_vs_torch"});

}  // namespace
