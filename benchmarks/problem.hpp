#pragma once

// One pass of one operation, from a line of JSON. docs/performance.md lists its fields, and
// torch_problems.py is PyTorch's side.

#include <cmath>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "operands.hpp"
#include "pages.hpp"

namespace bench {

/// Those in benchmarks/problems/`name`.jsonl.
inline std::vector<Json> read_problems(const std::string& name) {
  const std::string folder = environment("SAFEDNN_BENCH_PROBLEMS");
  const auto path =
      std::filesystem::path(folder.empty() ? "benchmarks/problems" : folder) / (name + ".jsonl");
  std::ifstream in(path);
  if (!in) throw sd::FileError("cannot open " + path.string() + ". Run scripts/bench.");
  std::vector<Json> problems;
  while (!(in >> std::ws).eof()) in >> problems.emplace_back();
  return problems;
}

class Problem {
 public:
  using Call = std::function<void()>;

  Problem(const sd::Context& gpu, Json text, sd::Policy policy = {})
      : gpu_(gpu), text_(std::move(text)), policy_(std::move(policy)), make_(gpu) {
    const std::string op = text_.at("op");
    if (op == "convolution") {
      flag("transposed") ? convolution(sd::transposed_convolution(type_))
                         : convolution(sd::convolution(type_));
    } else if (op == "linear") {
      linear();
    } else if (op == "matmul") {
      matmul();
    } else if (op == "attention") {
      attention();
    } else if (op == "multi_head_attention") {
      multi_head_attention();
    } else if (op == "lstm") {
      lstm();
    } else if (op == "max_pooling") {
      pooling(sd::max_pooling(type_));
    } else if (op == "average_pooling") {
      pooling(sd::average_pooling(type_));
    } else if (op == "softmax" || op == "log_softmax") {
      softmax(op == "softmax" ? sd::softmax(type_) : sd::log_softmax(type_));
    } else if (op == "grid_sample") {
      grid_sample();
    } else if (op == "sum") {
      reduction(sd::reduction(type_, sd::Reducer::sum), type_);
    } else if (op == "argmax") {
      reduction(sd::argmax(type_), sd::DataType::int64);
    } else if (op == "batch_norm" || op == "batch_norm_inference") {
      norm(sd::batch_norm(type_), /*always_trains=*/op == "batch_norm");
    } else if (op == "group_norm") {
      norm(sd::group_norm(type_).groups(number("groups")));
    } else if (op == "instance_norm") {
      norm(sd::instance_norm(type_));
    } else if (op == "layer_norm") {
      norm(sd::layer_norm(type_));
    } else if (op == "rms_norm") {
      norm(sd::rms_norm(type_));
    } else {
      throw sd::InvalidArgument("no benchmark has the op " + op);
    }
  }

  /// Times it, and prints that.
  [[nodiscard]] Json measure() const {
    Json one = measured_case(gpu_, name(), text_, make_, call_);
    if (flop_ > 0) one["flop"] = flop_;
    print_row(name(), one["microseconds"], route_);
    return one;
  }

  [[nodiscard]] const Call& call() const noexcept { return call_; }

 private:
  [[nodiscard]] bool flag(const char* key) const { return text_.value(key, false); }
  [[nodiscard]] std::int64_t number(const char* key, std::int64_t usual = 1) const {
    return text_.value(key, usual);
  }
  [[nodiscard]] sd::Integers list(const char* key) const {
    return text_.at(key).get<std::vector<std::int64_t>>();
  }
  [[nodiscard]] sd::PerAxis per_axis(const char* key, std::int64_t usual) const {
    return text_.contains(key) && text_[key].is_array() ? sd::PerAxis(list(key))
                                                        : sd::PerAxis(number(key, usual));
  }
  [[nodiscard]] sd::Layout laid_out(const sd::Shape& shape) const {
    return flag("last") ? sd::Layout::channels_last(shape) : sd::Layout(shape);
  }
  [[nodiscard]] sd::Layout layout(const char* key) const { return laid_out(sd::Shape(list(key))); }
  [[nodiscard]] bool trains() const { return pass_ != "forward"; }

  [[nodiscard]] sd::Activation activation() const {
    const std::string function = text_.value("activation", "");
    return function == "relu"   ? sd::Activation::relu()
           : function == "gelu" ? sd::Activation::gelu()
                                : sd::Activation::identity();
  }

  [[nodiscard]] std::string name() const {
    const std::string keys =
        text_.contains("length")
            ? sd::detail::message(", ", list("k")[1], " x ", number("length"), " keys,")
            : "";
    return text_.value(
        "name", sd::detail::message(text_.value("label", text_.at("op").get<std::string>()), ' ',
                                    type_, ' ', list("x"), keys, flag("last") ? " NHWC" : "",
                                    flag("causal") ? " causal " : " ", pass_));
  }

  template <class Builder>
  [[nodiscard]] auto built(const Builder& builder) {
    auto op =
        std::make_shared<const decltype(builder.build(gpu_))>(builder.policy(policy_).build(gpu_));
    const sd::Report report = op->explain();
    keep_report(report);
    route_ = report.plans[0].route;
    for (const sd::PlanReport& plan : report.plans) {
      if (plan.call == pass_) route_ = plan.route;
    }
    return op;
  }

  sd::AnyView input(const std::string& name, const sd::Layout& of, double deviation = 1) {
    return make_.input(name, type_, of, deviation);
  }
  sd::AnyView result(const std::string& name, const sd::Layout& of) {
    return make_.result(name, type_, of);
  }

  /// Its sums are then about 1.
  sd::AnyView weights(const std::string& name, const sd::Layout& of) {
    return input(name, of,
                 1 / std::sqrt(static_cast<double>(of.shape().with(0, 1).element_count())));
  }

  /// `backward` may need what `forward` leaves.
  void choose(const Call& forward, const Call& backward) {
    if (pass_ == "backward") forward();
    call_ = pass_ == "forward"    ? forward
            : pass_ == "backward" ? backward
                                  : Call([=] {
                                      forward();
                                      backward();
                                    });
  }

  template <class Builder>
  void convolution(Builder builder) {
    builder = builder.input(layout("x"))
                  .filter(layout("w"))
                  .groups(number("groups"))
                  .stride(per_axis("stride", 1))
                  .padding(per_axis("padding", 0))
                  .dilation(per_axis("dilation", 1));
    const sd::Layout output = laid_out(builder.spec().output().shape());
    const auto op = built(builder.output(output)
                              .bias(flag("bias"))
                              .activation(activation())
                              .training(trains() || flag("training")));
    const sd::AnyView x = input("x", layout("x")), w = weights("w", layout("w"));
    flop_ = 2 * static_cast<double>((flag("transposed") ? x.layout() : output).element_count()) *
            static_cast<double>(w.shape().with(0, 1).element_count());
    if (!trains()) {
      sd::Extras<void> extras;
      if (flag("bias")) extras.add(sd::bias(input("bias", {output.shape()[1]})));
      call_ = [=, y = result("y", output)] { op->forward(x, w, y, extras); };
    } else if (const sd::AnyView dy = input("dy", output, 1.0 / 16); pass_ == "backward_data") {
      call_ = [=, dx = result("dx", x.layout())] { op->backward_data(dy, w, dx); };
    } else {
      call_ = [=, dw = result("dw", w.layout())] { op->backward_filter(x, dy, dw); };
    }
  }

  void linear() {
    const auto op = built(sd::linear(type_)
                              .input(layout("x"))
                              .weight(layout("w"))
                              .bias()
                              .activation(activation())
                              .training(trains()));
    const sd::AnyView x = input("x", layout("x")), w = weights("w", layout("w")),
                      bias = input("bias", {w.shape()[0]});
    const sd::AnyView y = result("y", op->spec().output());
    call_ = [=] { op->forward(x, w, y, sd::bias(bias)); };
    if (!trains()) return;
    choose(Call(call_), [=, dy = input("dy", y.layout()), dx = result("dx", x.layout()),
                         dw = result("dw", w.layout()), db = result("dbias", bias.layout())] {
      op->backward_data(dy, w, dx);
      op->backward_weight(x, dy, dw);
      op->backward_bias(dy, db);
    });
  }

  void matmul() {
    const auto op = built(sd::matmul(type_).left(layout("x")).right(layout("w")));
    const sd::AnyView x = input("x", layout("x"));
    const auto terms = static_cast<double>(x.shape()[x.shape().rank() - 1]);
    call_ = [=, w = input("w", layout("w"), 1 / std::sqrt(std::sqrt(terms))),
             y = result("y", op->spec().output())] { op->forward(x, w, y); };
  }

  void attention() {
    const sd::AnyView q = input("x", layout("x"));
    sd::AnyView k = input("k", layout("k")), v = input("v", layout("k"));
    const std::int64_t batch = q.shape()[0], keys = k.shape()[2];
    auto builder = sd::attention(type_)
                       .query(q.layout())
                       .key(k.layout())
                       .value(v.layout())
                       .causal(flag("causal"))
                       .training(trains());
    sd::Extras<void> extras;
    if (text_.contains("length")) {
      builder = builder.key_lengths();
      const std::vector lengths(static_cast<std::size_t>(batch),
                                text_["length"].get<std::int32_t>());
      extras.add(sd::key_lengths(gpu_.upload(sd::HostTensor<std::int32_t>({batch}, lengths))));
    }
    if (text_.contains("page")) {
      const ShuffledPages pages(gpu_, k.shape(), number("page"));
      k = pages.copy_of(k);
      v = pages.copy_of(v);
      builder = builder.key(k.layout()).value(v.layout()).pages(pages.table().shape());
      extras.add(sd::pages(gpu_.upload(pages.table())));
    }
    if (flag("mask")) {  // It hides the last eighth of the keys.
      sd::HostTensor<std::uint8_t> mask({batch, 1, 1, keys});
      std::int64_t i = 0;
      for (std::uint8_t& sees : mask.values()) sees = i++ % keys < keys - keys / 8 ? 1 : 0;
      builder = builder.mask(mask.shape());
      extras.add(sd::mask(gpu_.upload(mask)));
    }
    // Forward has two matrix products and backward five. A causal mask halves each.
    flop_ = static_cast<double>(q.layout().element_count() * number("length", keys)) *
            (pass_ == "forward"    ? 2
             : pass_ == "backward" ? 5
                                   : 7) *
            (flag("causal") ? 1 : 2);
    const auto op = built(builder);
    const sd::AnyView y = result("y", q.layout());
    call_ = [=] { op->forward(q, k, v, y, extras); };
    if (!trains()) return;
    const auto saved = std::make_shared<sd::Saved<sd::Attention<void>>>(*op);
    choose([=] { op->forward(q, k, v, y, *saved, extras); },
           [=, dy = input("dy", y.layout()), dq = result("dx", q.layout()),
            dk = result("dk", k.layout()), dv = result("dv", v.layout())] {
             op->backward(q, k, v, y, *saved, dy, dq, dk, dv, extras);
           });
  }

  void multi_head_attention() {
    const sd::AnyView x = input("x", layout("x"));
    const std::int64_t width = x.shape()[2];
    const auto all =
        sd::AttentionWeights<void>::packed(weights("in_proj_weight", {3 * width, width}),
                                           weights("out_proj.weight", {width, width}))
            .with_biases(input("in_proj_bias", {3 * width}, 0.05),
                         input("out_proj.bias", {width}, 0.05));
    const auto op = built(
        sd::multi_head_attention(type_).heads(number("heads")).query(x.layout()).weights(all));
    flop_ = 4.0 * static_cast<double>(x.layout().element_count() * (2 * width + x.shape()[1]));
    call_ = [=, y = result("y", x.layout())] { op->forward(x, y); };
  }

  /// A backward call uses its forward's up, so that has to be timed with it.
  void lstm() {
    const sd::AnyView x = input("x", layout("x")), y = result("y", x.layout());
    const auto builder =
        sd::lstm<sd::half>().input(x.layout()).hidden_size(x.shape()[2]).training(trains());
    const auto spec = builder.spec();
    sd::HostRecurrentWeights<sd::half> all(spec);
    for (const sd::WeightPlace& place : spec.weight_places())
      all.set(place.name, named_weights(place.name, place.shape).as<sd::half>());
    const auto op = built(builder.weights(all));
    call_ = [=] { op->forward(x, y); };
    if (!trains()) return;
    const auto saved = std::make_shared<sd::Saved<sd::Recurrent<sd::half>>>(*op);
    choose([=] { op->forward(x, y, *saved); },
           [=, dy = input("dy", y.layout()), dx = result("dx", x.layout()),
            dw = gpu_.uninitialized(type_, op->spec().weights()).view()] {
             op->backward(x, y, *saved, dy, dx, dw);
           });
  }

  template <class Builder>
  void pooling(Builder builder) {
    builder = builder.input(layout("x")).training(trains());
    const auto op = built(text_.contains("window") ? builder.window(list("window"))
                                                         .stride(per_axis("stride", 1))
                                                         .padding(per_axis("padding", 0))
                                                   : builder.global());
    const sd::AnyView x = input("x", layout("x")), y = result("y", op->spec().output());
    call_ = [=] { op->forward(x, y); };
    if (trains())
      choose(Call(call_), [=, dy = input("dy", y.layout()), dx = result("dx", x.layout())] {
        op->backward(x, dy, dx);
      });
  }

  void softmax(const sd::SoftmaxBuilder<void>& builder) {
    const auto op = built(builder.input(layout("x")).axis(number("axis")).training(trains()));
    const sd::AnyView x = input("x", layout("x")), y = result("y", x.layout());
    call_ = [=] { op->forward(x, y); };
    if (trains())
      choose(Call(call_), [=, dy = input("dy", y.layout()), dx = result("dx", x.layout())] {
        op->backward(y, dy, dx);
      });
  }

  /// With "affine", the grid comes from a matrix. Otherwise its points are scattered at random.
  void grid_sample() {
    const sd::AnyView x = input("x", layout("x"));
    const sd::Integers size = list("size");
    const auto grids =
        built(sd::affine_grid(type_).input({x.shape()[0], 2, 3}).size(size).training(trains()));
    const sd::Layout points = grids->spec().output();
    const auto op = built(sd::grid_sample(type_).input(x.layout()).grid(points).training(trains()));
    const bool affine = flag("affine");
    const sd::AnyView source = input("points", affine ? grids->spec().input() : points, 0.5);
    const sd::AnyView grid = affine ? gpu_.uninitialized(type_, points).view() : source;
    const sd::AnyView y = result("y", op->spec().output());
    call_ = [=] {
      if (affine) grids->forward(source, grid);
      op->forward(x, grid, y);
    };
    if (!trains()) return;
    // Not compared: a slope jumps at each pixel, and PyTorch rounds some points to the other side.
    const sd::AnyView d_source = gpu_.uninitialized(type_, source.layout()).view();
    const sd::AnyView d_grid = affine ? gpu_.uninitialized(type_, points).view() : d_source;
    choose(Call(call_), [=, dy = input("dy", y.layout()), dx = result("dx", x.layout())] {
      op->backward_data(dy, grid, dx);
      op->backward_grid(x, grid, dy, d_grid);
      if (affine) grids->backward(d_grid, d_source);
    });
  }

  template <class Builder>
  void reduction(const Builder& builder, sd::DataType type) {
    const auto op = built(builder.input(layout("x")).axes(list("axes")));
    call_ = [=, x = input("x", layout("x")), y = make_.result("y", type, op->spec().output())] {
      op->forward(x, y);
    };
  }

  template <class Builder>
  void norm(const Builder& builder, bool always_trains = false) {
    const auto op =
        built(builder.input(layout("x")).training(always_trains || trains() || flag("training")));
    const sd::NormSpec& spec = op->spec();
    const auto vector = [&](const char* name, double mean) {
      return make_.input(name, spec.parameter_type(), spec.parameters(), 0.1, mean);
    };
    const sd::AnyView x = input("x", layout("x")), y = result("y", x.layout()),
                      scale = vector("scale", 1);
    sd::Extras<void> extras = sd::scale(scale);
    if (spec.has_bias()) extras.add(sd::bias(vector("bias", 0)));
    if (spec.has_running_statistics()) {
      extras.add(sd::running_mean(vector("running_mean", 0)));
      extras.add(sd::running_variance(vector("running_variance", 1)));
    }
    call_ = [=] { op->forward(x, y, extras); };
    if (!spec.trains()) return;
    const auto saved = std::make_shared<sd::Saved<sd::Norm<void>>>(*op);
    call_ = [=] { op->forward(x, y, *saved, extras); };
    if (!trains()) return;
    const auto gradient = [&](const char* name) {
      return make_.result(name, spec.parameter_type(), spec.parameters());
    };
    choose(Call(call_), [=, dy = input("dy", x.layout()), dx = result("dx", x.layout()),
                         d_scale = gradient("dscale"), d_bias = gradient("dbias")] {
      op->spec().has_bias() ? op->backward(x, *saved, dy, dx, d_scale, d_bias, sd::scale(scale))
                            : op->backward(x, *saved, dy, dx, d_scale, sd::scale(scale));
    });
  }

  const sd::Context& gpu_;
  Json text_;
  sd::Policy policy_;
  Operands make_;
  sd::DataType type_ = text_.at("type") == "half"    ? sd::DataType::float16
                       : text_.at("type") == "float" ? sd::DataType::float32
                                                     : sd::DataType::bfloat16;
  std::string pass_ = text_.at("pass");
  std::string route_;
  double flop_ = 0;
  Call call_;
};

}  // namespace bench
