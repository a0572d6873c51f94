// The gradients of the layers without a window, against the change in their forward references.

#include "reference/cases.hpp"
#include "support/operands.hpp"

namespace reference_layers_test {

namespace ref = sd::reference;
using Host = sd::HostTensor<double>;

Host drawn(const sd::Layout& layout, double offset = 0) {
  static test::Random random;
  Host values = random.values(layout.shape(), sd::DataType::float64);
  for (double& value : values.values()) value += offset;
  return values;
}

/// Checks that `gradient` is that of the sum of `dy * forward()` by `x`, which `forward` reads.
void check_slopes(Host& x, const Host& dy, const Host& gradient,
                  const std::function<Host()>& forward) {
  const Host own = x;
  const Host slopes = reference_cases::numeric_gradient(
      [&](const Host& moved) {
        x = moved;
        return forward();
      },
      own, dy);
  x = own;
  const sd::Comparison comparison = sd::compare(gradient, slopes, 1e-6);
  INFO(comparison);
  CHECK(comparison.ok());
  CHECK(test::largest(slopes) > 1e-3);
}

/// For a spec whose references are `forward(spec, x)` and `backward(spec, x, dy)`.
template <class Builder>
void check_unary(const Builder& builder) {
  const auto spec = builder.spec();
  INFO(spec);
  Host x = drawn(spec.input());
  const Host dy = drawn(spec.output());
  check_slopes(x, dy, ref::backward(spec, x, dy), [&] { return ref::forward(spec, x); });
}

template <class Builder>
void check_binary(const Builder& builder, double offset = 0) {
  const auto spec = builder.spec();
  INFO(spec);
  Host a = drawn(spec.left(), offset), b = drawn(spec.right(), offset);
  const Host dy = drawn(spec.output());
  const auto gradients = ref::backward(spec, a, b, dy);
  check_slopes(a, dy, gradients.left, [&] { return ref::forward(spec, a, b); });
  check_slopes(b, dy, gradients.right, [&] { return ref::forward(spec, a, b); });
}

TEST_CASE("the gradients of activations are their slopes") {
  using A = sd::Activation;
  for (const A& function :
       {A::identity(), A::relu(), A::leaky_relu(0.2), A::clipped_relu(0.5), A::sigmoid(), A::tanh(),
        A::elu(0.7), A::softplus(), A::gelu(), A::gelu_tanh(), A::swish(), A::mish()})
    check_unary(sd::activation<double>(function).input({40}));
}

TEST_CASE("the gradients of arithmetic and matrix products are their slopes") {
  for (int kind = 0; kind < 7; ++kind)
    check_binary(
        sd::arithmetic<double>(static_cast<sd::Operator>(kind)).left({3, 1, 4}).right({5, 1}), 1.5);
  check_binary(sd::matmul<double>().left({2, 1, 3, 4}).right({3, 4, 2}));
  check_binary(sd::matmul<double>().left({4}).right({3, 4, 2}));
  check_binary(sd::matmul<double>().left({2, 3, 4}).right({4}));
}

TEST_CASE("the gradients of reductions and LRN are their slopes") {
  for (int kind = 0; kind < 8; ++kind)
    check_unary(
        sd::reduction<double>(static_cast<sd::Reducer>(kind)).input({2, 5, 2}).axes({0, -1}));
  check_unary(sd::local_response_norm<double>().input({2, 6, 3}).size(4).alpha(2));
}

TEST_CASE("the gradients of softmax are its slopes") {
  for (const auto& builder : {sd::softmax<double>(), sd::log_softmax<double>()}) {
    const sd::SoftmaxSpec spec = builder.input({2, 4, 3}).axis(1).spec();
    Host x = drawn(spec.input());
    const Host dy = drawn(spec.output());
    check_slopes(x, dy, ref::backward(spec, ref::forward(spec, x), dy),
                 [&] { return ref::forward(spec, x); });
  }
}

TEST_CASE("the log-softmax of a dominant value is not rounded to 0") {
  const sd::SoftmaxSpec spec = sd::log_softmax<double>().input({1, 2}).spec();
  const double y = ref::forward(spec, Host({1, 2}, {0, -40})).values()[0];
  CHECK(std::abs(y * std::exp(40.0) + 1) < 1e-12);
}

TEST_CASE("the gradients of norms are their slopes") {
  const sd::Shape shape{3, 4, 5};
  for (const sd::NormSpec& spec : {sd::batch_norm<double>().input(shape).training().spec(),
                                   sd::batch_norm<double>().input(shape).training().frozen().spec(),
                                   sd::instance_norm<double>().input(shape).spec(),
                                   sd::group_norm<double>().input(shape).groups(2).spec(),
                                   sd::layer_norm<double>().input(shape).last_axes(2).spec(),
                                   sd::rms_norm<double>().input(shape).bias().spec()}) {
    INFO(spec);
    ref::NormParameters all{drawn(spec.parameters()), drawn(spec.parameters())};
    if (spec.has_running_statistics())
      all.running_mean = all.running_variance = drawn(spec.parameters(), 2);
    Host x = drawn(shape);
    const Host dy = drawn(shape);
    const auto gradients = ref::backward(spec, x, dy, all);
    const auto forward = [&] { return ref::forward(spec, x, all); };
    check_slopes(x, dy, gradients.input, forward);
    check_slopes(*all.scale, dy, gradients.scale, forward);
    check_slopes(*all.bias, dy, gradients.bias, forward);
  }
}

TEST_CASE("the gradients of a linear layer are its slopes") {
  const auto spec = sd::linear<double>()
                        .input({2, 3, 4})
                        .weight({5, 4})
                        .bias()
                        .residual()
                        .activation(sd::Activation::tanh())
                        .spec();
  Host x = drawn(spec.input()), w = drawn(spec.weight()), b = drawn(*spec.bias()),
       z = drawn(spec.output());
  const auto forward = [&] { return ref::forward(spec, x, w, b, z); };
  const Host dy = drawn(spec.output());
  const Host dz = ref::backward_activation(spec, forward(), dy);
  check_slopes(z, dy, dz, forward);
  check_slopes(x, dy, ref::backward_data(spec, dz, w), forward);
  check_slopes(w, dy, ref::backward_weight(spec, x, dz), forward);
  check_slopes(b, dy, ref::backward_bias(spec, dz), forward);
}

template <class Spec, class... Labels>
void check_loss(const Spec& spec, const Labels&... labels) {
  INFO(spec);
  Host x = drawn(spec.input());
  check_slopes(x, test::filled<double>(spec.output().shape(), spec.gradient_scale()),
               ref::loss(spec, x, labels...).gradient,
               [&] { return ref::loss(spec, x, labels...).loss; });
}

TEST_CASE("the gradients of the losses are their slopes") {
  using Ints = sd::HostTensor<std::int32_t>;
  const auto total = GENERATE(sd::LossTotal::mean, sd::LossTotal::sum, sd::LossTotal::each);
  const Ints labels({2, 3}, {1, 1, 2, 3, -1, 2});
  check_loss(sd::cross_entropy<double>()
                 .input({2, 4, 3})
                 .labels({2, 3})
                 .ignore_label(-1)
                 .label_smoothing(0.2)
                 .total(total)
                 .gradient_scale(3)
                 .spec(),
             labels);
  check_loss(sd::ctc_loss<double>().input({2, 6, 4}).labels({2, 3}).total(total).spec(), labels,
             Ints({2}, {6, 4}), Ints({2}, {3, 1}));
}

TEST_CASE("the gradients of recurrent networks are their slopes") {
  const auto cell = GENERATE(sd::Cell::tanh, sd::Cell::relu, sd::Cell::lstm, sd::Cell::gru);
  const auto builder = sd::rnn<double>(cell)
                           .input({3, 3, 2})
                           .hidden_size(3)
                           .layers(2)
                           .bidirectional()
                           .lengths()
                           .dropout(0.3)
                           .seed(1);
  const sd::RecurrentSpec spec = (cell == sd::Cell::lstm ? builder.projection(2) : builder).spec();
  INFO(spec);
  Host x = drawn(spec.input()), w = drawn(spec.weights());
  ref::RecurrentOperands given{sd::HostTensor<std::int32_t>({3}, {3, 0, 2}),
                               {drawn(spec.hidden_state()), drawn(spec.cell_state())}};
  const Host dy = drawn(spec.output());
  const ref::RecurrentStates d_final{drawn(spec.hidden_state()), drawn(spec.cell_state())};
  const auto dot = [](const Host& a, const Host& b) {
    return std::inner_product(a.values().begin(), a.values().end(), b.values().begin(), 0.0);
  };
  const auto total = [&] {
    const auto y = ref::forward(spec, {spec, w}, x, given);
    return Host({1}, {dot(y.sequence, dy) + dot(*y.states.hidden, *d_final.hidden) +
                      (y.states.cell ? dot(*y.states.cell, *d_final.cell) : 0)});
  };
  const auto gradients = ref::backward(spec, {spec, w}, x, dy, given, d_final);
  const Host one({1}, {1});
  check_slopes(x, one, gradients.sequence, total);
  check_slopes(w, one, gradients.weights.values_for(spec), total);
  check_slopes(*given.initial.hidden, one, *gradients.states.hidden, total);
  if (cell == sd::Cell::lstm) check_slopes(*given.initial.cell, one, *gradients.states.cell, total);
}

TEST_CASE("a constant output gradient does not pass a norm, however long the row") {
  const sd::NormSpec spec =
      sd::layer_norm<double>().input({1, 12796}).scale(false).bias(false).training().spec();
  const Host dy = test::filled<double>(spec.output().shape(), 0.7);
  CHECK(test::largest(ref::backward(spec, drawn(spec.input()), dy).input) < 1e-15);
}

}  // namespace reference_layers_test
