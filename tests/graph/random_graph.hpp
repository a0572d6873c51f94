#pragma once

// A random graph, and beside it the values that the references of its operations give one by one.

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <functional>
#include <vector>

#include "support/operands.hpp"

namespace test {

class RandomGraph {
 public:
  using Values = sd::HostTensor<double>;

  /// Every tensor has rank 4, and values of about 1.
  struct Tensor {
    sd::Symbol symbol;
    Values values;
    double roundings = 0;  ///< A bound on its error, in relative errors of the type.

    [[nodiscard]] const sd::Shape& shape() const { return values.shape(); }
  };

  /// Odd problems have their channels last. With a `gpu`, some constants are on the device.
  explicit RandomGraph(Random& random, const sd::Context* gpu = nullptr)
      : type(random.one_in(3) ? sd::DataType::float16 : random.float_type()),
        random_(random),
        gpu_(gpu) {
    if (random.one_in(8)) alignment = sd::size_of(type);
    pool_.push_back(input({random.between(1, 3), random.pick({3, 8, 8, 16}), random.between(3, 9),
                           random.pick({5, 8, 8})}));
    for (std::int64_t left = random.between(3, 12); left > 0; --left) {
      const Tensor x = random.one_in(5) ? any() : pool_.back();
      pool_.push_back(random.one_in(2) ? pointwise(x) : random.one_in(6) ? view(x) : heavy(x));
    }
    output(pool_.back());
    while (outputs.size() < 4 && random.one_in(2)) output(any());
    graph = graph.alignment(alignment);
  }

  sd::DataType type;
  std::size_t alignment = 16;
  sd::Graph graph;
  std::vector<Tensor> inputs, outputs;

 private:
  Tensor any() {
    return pool_[static_cast<std::size_t>(random_.between(0, sd::Integer(pool_.size() - 1)))];
  }

  void output(const Tensor& y) {
    outputs.push_back({graph.output(y.symbol), y.values, y.roundings});
  }

  Tensor input(const sd::Shape& shape) {
    const sd::Layout layout = random_.one_in(10)           ? random_.any_strides(shape, false)
                              : random_.problem() % 2 == 1 ? nhwc(shape)
                                                           : sd::Layout(shape);
    inputs.push_back({graph.input(type, layout), random_.values(shape, type)});
    return inputs.back();
  }

  /// From `middle - spread` to `middle + spread`.
  Tensor constant(const sd::Shape& shape, double spread = 1, double middle = 0,
                  std::optional<sd::DataType> other_type = {}) {
    const sd::DataType stored = other_type.value_or(type);
    Values values = random_.values(shape, stored);
    for (double& value : values.values()) value = middle + spread * value;
    values = rounded_to(stored, values);
    const bool on_device = random_.one_in(6) && gpu_ != nullptr;
    return {on_device ? graph.constant(gpu_->upload_as(stored, values))
                      : graph.constant(stored, values),
            values};
  }

  /// `gain` is how much the operation can enlarge its operands' errors.
  static Tensor result(const sd::Symbol& symbol, Values values, double gain, double earlier) {
    const double own = largest(values);
    REQUIRE(symbol.shape() == values.shape());
    return {symbol, std::move(values), gain * earlier + own};
  }

  template <class Builder>
  Tensor unary(const Builder& builder, const Tensor& x, double gain = 1) {
    return result(graph.apply(builder, x.symbol),
                  sd::reference::forward(builder.input(x.shape()).spec(), x.values), gain,
                  x.roundings);
  }

  Tensor pointwise(const Tensor& x) {
    if (random_.one_in(10)) return conversion(x);
    using A = sd::Activation;
    if (random_.one_in(3)) {
      const A function = random_.pick(
          {A::relu(), A::relu(), A::leaky_relu(0.2), A::clipped_relu(0.5), A::sigmoid(), A::tanh(),
           A::elu(), A::softplus(), A::gelu(), A::gelu_tanh(), A::swish(), A::mish()});
      return unary(sd::activation(type, function), x, 1.2);
    }
    using Op = sd::Operator;
    const Op kind = random_.pick({Op::add, Op::add, Op::add, Op::subtract, Op::multiply, Op::divide,
                                  Op::minimum, Op::maximum});
    if (random_.one_in(4)) return with_number(kind, x);
    if (kind == Op::divide) return combine(kind, x, constant(part_of(x.shape()), 0.5, 1.5));
    const Tensor earlier = any();
    const Tensor other = sd::Layout(earlier.shape()).broadcasts_to(x.shape()) && !random_.one_in(4)
                             ? earlier
                         : random_.one_in(4) ? input(x.shape())
                                             : constant(part_of(x.shape()));
    return random_.one_in(3) ? combine(kind, other, x) : combine(kind, x, other);
  }

  /// To another layout, or through a wider type and back.
  Tensor conversion(const Tensor& x) {
    if (type == sd::DataType::float64 || random_.one_in(2)) {
      const sd::Layout layout =
          random_.one_in(2) ? nhwc(x.shape()) : random_.any_strides(x.shape(), false);
      return {x.symbol.laid_out(layout), x.values, x.roundings};
    }
    const sd::DataType wider =
        type == sd::DataType::float32 ? sd::DataType::float64 : sd::DataType::float32;
    const Tensor y = with_number(sd::Operator::multiply,
                                 {x.symbol.to(wider), rounded_to(wider, x.values), x.roundings});
    return result(y.symbol.to(type), rounded_to(type, y.values), 1, y.roundings);
  }

  /// A shape that broadcasts to `shape`, and is often a bias's.
  sd::Shape part_of(const sd::Shape& shape) {
    return random_.pick<sd::Shape>(
        {{shape[1], 1, 1}, {shape[1], 1, 1}, {shape[3]}, shape, {shape[0], 1, shape[2], 1}});
  }

  static sd::Symbol symbolic(sd::Operator kind, const sd::detail::Term& a,
                             const sd::detail::Term& b) {
    return sd::detail::combine(kind, a, b);
  }

  static Values computed(sd::Operator kind, const Values& a, const Values& b) {
    return sd::reference::forward(
        sd::arithmetic<double>(kind).left(a.shape()).right(b.shape()).spec(), a, b);
  }

  static Tensor combine(sd::Operator kind, const Tensor& a, const Tensor& b) {
    const double gain =
        kind == sd::Operator::multiply ? std::max(largest(a.values), largest(b.values)) : 1;
    return result(symbolic(kind, a.symbol, b.symbol), computed(kind, a.values, b.values), gain,
                  a.roundings + b.roundings);
  }

  Tensor with_number(sd::Operator kind, const Tensor& x) {
    const double number = random_.pick({-1.1, 0.7});
    const Values scalar({}, {number});
    if (kind != sd::Operator::divide && random_.one_in(2))
      return result(symbolic(kind, number, x.symbol), computed(kind, scalar, x.values), 1.1,
                    x.roundings);
    return result(symbolic(kind, x.symbol, number), computed(kind, x.values, scalar), 1.5,
                  x.roundings);
  }

  Tensor view(const Tensor& x) {
    const sd::Shape& from = x.shape();
    const auto gathered = [&](const sd::Symbol& symbol,
                              const std::function<sd::Integers(sd::Integers)>& source) {
      Values values(symbol.shape());
      std::int64_t position = 0;
      for (double& value : values.values())
        value = x.values.at(source(sd::detail::unravel(position++, symbol.shape())));
      return Tensor{symbol, values, x.roundings};
    };
    if (random_.one_in(3)) {
      const sd::Shape to{from[0], from[3], from[1], from[2]};
      return {x.symbol.reshaped(to), Values(to, Values(x.values).values()), x.roundings};
    }
    if (random_.one_in(2)) {
      return gathered(x.symbol.permuted({0, 2, 3, 1}), [](const sd::Integers& at) {
        return sd::Integers{at[0], at[3], at[1], at[2]};
      });
    }
    const auto axis = static_cast<std::size_t>(random_.between(0, 3));
    if (random_.one_in(3)) {
      return gathered(x.symbol.slice(axis, 0, 1).broadcast_to(from), [&](sd::Integers at) {
        at[axis] = 0;
        return at;
      });
    }
    const std::int64_t begin = random_.between(0, from[axis] / 2);
    return gathered(x.symbol.slice(axis, begin, from[axis]), [&](sd::Integers at) {
      at[axis] += begin;
      return at;
    });
  }

  Tensor heavy(const Tensor& x) {
    const sd::Integers axis{random_.between(0, 3)};
    switch (random_.between(0, 16)) {
      case 0:
        return unary(sd::max_pooling(type).window({3, 3}).stride(random_.between(1, 2)).padding(1),
                     x);
      case 1: return unary(sd::average_pooling(type).window({3, 3}).stride(1).padding(1), x);
      case 2: return unary(sd::softmax(type).axis(axis[0]), x);
      case 3: {
        const sd::Reducer kind = random_.pick({sd::Reducer::mean, sd::Reducer::maximum});
        return unary(sd::reduction(type, kind).axes(axis).keep_axes(), x);
      }
      case 4:
        return random_.one_in(2) ? norm(sd::layer_norm(type), x) : norm(sd::instance_norm(type), x);
      case 5:
        return random_.one_in(2) ? norm(sd::rms_norm(type), x) : norm(sd::batch_norm(type), x);
      case 6: return attention(x);
      case 7: return linear(x);
      case 8: return product(x);
      case 9: return norm(sd::batch_norm(type), convolution(sd::convolution(type), x));
      case 10:
        if (x.shape()[2] > 12) return linear(x);
        return norm(sd::batch_norm(type), convolution(sd::transposed_convolution(type), x));
      case 11: return unary(sd::local_response_norm(type).size(3).alpha(0.5), x);
      case 12: return combine(sd::Operator::add, embedding(x.shape()), x);
      case 13: return attention(x);
      default: return convolution(sd::convolution(type), x);
    }
  }

  template <bool transposed>
  Tensor convolution(const sd::ConvolutionBuilder<void, transposed>& start, const Tensor& x) {
    const std::int64_t channels = x.shape()[1], size = random_.pick({1, 3});
    const std::int64_t filters = random_.one_in(2) ? channels : random_.pick({6, 8, 16});
    const std::int64_t groups = channels % 2 == 0 && filters % 2 == 0 && random_.one_in(5) ? 2 : 1;
    const sd::Shape shape = transposed ? sd::Shape{channels, filters / groups, size, size}
                                       : sd::Shape{filters, channels / groups, size, size};
    const Tensor w = constant(shape, 1 / std::sqrt(static_cast<double>(channels * size * size)));
    return layer(
        start.padding(size / 2).stride(random_.pick({1, 1, 2})).groups(groups).filter(shape), x, w,
        filters);
  }

  Tensor linear(const Tensor& x) {
    const std::int64_t from = x.shape()[3], to = random_.pick<std::int64_t>({from, 8, 16});
    const Tensor w = constant({to, from}, 1 / std::sqrt(static_cast<double>(from)));
    return layer(sd::linear(type).weight(w.shape()), x, w, to);
  }

  template <class Builder>
  Tensor layer(const Builder& builder, const Tensor& x, const Tensor& w, std::int64_t channels) {
    sd::Graph::Named named;
    std::optional<Values> bias;
    if (random_.one_in(2)) {
      const Tensor b = constant({channels});
      named.push_back(sd::bias(b.symbol));
      bias = b.values;
    }
    const auto spec = builder.input(x.shape()).bias(bias.has_value()).spec();
    return result(graph.apply(builder, x.symbol, w.symbol, named),
                  sd::reference::forward(spec, x.values, w.values, bias), 1, x.roundings + 1);
  }

  Tensor product(const Tensor& x) {
    const sd::Shape& a = x.shape();
    const Tensor w = constant(random_.one_in(2) ? sd::Shape{a[3], 8} : sd::Shape{a[1], a[3], 5},
                              1 / std::sqrt(static_cast<double>(a[3])));
    const auto spec = sd::matmul(type).left(a).right(w.shape()).spec();
    return result(graph.apply(sd::matmul(type), x.symbol, w.symbol),
                  sd::reference::forward(spec, x.values, w.values), 1, x.roundings);
  }

  Tensor embedding(const sd::Shape& shape) {
    const Tensor table = constant({7, shape[3]});
    const auto rows = random_.integers<std::int32_t>({shape[0], shape[1], shape[2]}, 0, 6);
    const auto spec = sd::embedding(type).indices(rows.shape()).table(table.shape()).spec();
    return result(graph.apply(sd::embedding(type), graph.constant(rows), table.symbol),
                  sd::reference::forward(spec, rows, table.values), 1, 0);
  }

  /// A large epsilon keeps a row of equal values from magnifying errors.
  template <class Builder>
  Tensor norm(const Builder& start, const Tensor& x) {
    const Builder builder = start.epsilon(0.5);
    const sd::NormSpec spec = builder.input(x.shape()).spec();
    sd::Graph::Named named;
    sd::reference::NormParameters parameters;
    const auto add = [&](const char* name, std::optional<Values>& values, double middle) {
      const Tensor parameter = constant(spec.parameters(), 0.25, middle, spec.parameter_type());
      named.push_back({name, parameter.symbol});
      values = parameter.values;
    };
    add("scale", parameters.scale, 0.75);
    if (spec.has_bias()) add("bias", parameters.bias, 0);
    if (spec.has_running_statistics()) {
      add("running_mean", parameters.running_mean, 0);
      add("running_variance", parameters.running_variance, 0.75);
    }
    return result(graph.apply(builder, x.symbol, named),
                  sd::reference::forward(spec, x.values, parameters), 1.5, x.roundings);
  }

  Tensor attention(const Tensor& x) {
    const Tensor k = constant(x.shape());
    const auto builder = sd::attention(type).causal(random_.one_in(2));
    auto declared = builder.query(x.shape()).key(x.shape()).value(x.shape());
    const std::int64_t batch = x.shape()[0], length = x.shape()[2];
    sd::Graph::Named named;
    sd::reference::ScoreOperands operands;
    if (random_.one_in(3)) {
      const Tensor bias = constant({1, x.shape()[1], length, length});
      declared = declared.bias(bias.shape());
      named.push_back(sd::bias(bias.symbol));
      operands.bias = bias.values;
    }
    if (random_.one_in(3)) {
      const auto mask = random_.integers<std::uint8_t>({batch, 1, length, length}, 0, 2);
      declared = declared.mask(mask.shape());
      named.push_back(sd::mask(graph.constant(mask)));
      operands.mask = mask.as<double>();
    }
    const auto add_lengths = [&](const char* name, auto& lengths) {
      if (!random_.one_in(3)) return false;
      lengths = random_.integers<std::int32_t>({batch}, 0, length);
      named.push_back({name, graph.constant(*lengths)});
      return true;
    };
    declared = declared.query_lengths(add_lengths("query_lengths", operands.query_lengths));
    declared = declared.key_lengths(add_lengths("key_lengths", operands.key_lengths));
    return result(graph.apply(builder, x.symbol, k.symbol, x.symbol, named),
                  sd::reference::forward(declared.spec(), x.values, k.values, x.values, operands),
                  1 + largest(x.values), x.roundings + 1);
  }

  Random& random_;
  const sd::Context* gpu_;
  std::vector<Tensor> pool_;
};

}  // namespace test
