#include <safednn/ops/recurrent/cudnn.hpp>

#include "ops/against_reference.hpp"
#include "ops/random_problems.hpp"

namespace recurrent_test {

namespace ref = sd::reference;
using Host = sd::HostTensor<double>;
using test::Guarded;

/// The hidden state and an LSTM's cell state, or their gradients, if the network has them.
struct States {
  template <class NameHidden, class NameCell>
  States(const test::Operands& make, const sd::RecurrentSpec& spec, bool exist, bool are_inputs,
         const NameHidden& name_hidden, const NameCell& name_cell) {
    const auto one = [&](const sd::Shape& shape) {
      return are_inputs ? make.input(shape) : make.output(shape);
    };
    if (exist) named.push_back(name_hidden(hidden.emplace(one(spec.hidden_state())).view()));
    if (exist && spec.cell() == sd::Cell::lstm)
      named.push_back(name_cell(cell.emplace(one(spec.cell_state())).view()));
  }

  [[nodiscard]] ref::RecurrentStates initial() const {
    return {hidden ? std::optional(hidden->initial()) : std::nullopt,
            cell ? std::optional(cell->initial()) : std::nullopt};
  }

  void check(const test::Operands& make, const ref::RecurrentStates& expected, double scale) const {
    if (hidden)
      make.check(*hidden, *expected.hidden, scale * std::max(1.0, test::largest(*expected.hidden)));
    if (cell)
      make.check(*cell, *expected.cell, scale * std::max(1.0, test::largest(*expected.cell)));
  }

  std::optional<Guarded> hidden, cell;
  std::vector<sd::Extra<void>> named;
};

using View = const sd::AnyView&;

void check_network(const sd::Context& gpu, const sd::Recurrent<void>& network, test::Random& random,
                   const std::vector<std::int32_t>& lengths) {
  INFO(network.explain());
  CAPTURE(lengths);
  const sd::RecurrentSpec& spec = network.spec();
  const test::Operands make(gpu, network, random);
  // cuDNN rounds each step's gates and states to the element type.
  const double roundings = 2 + static_cast<double>(spec.layers()) *
                                   std::sqrt(static_cast<double>(spec.input().shape()[1]));
  const auto check = [&](const char* name, const Guarded& actual, const Host& expected) {
    INFO(name);
    make.check(actual, expected, roundings * std::max(1.0, test::largest(expected)));
  };
  const sd::HostRecurrentWeights<double> weights(spec, gpu.download_as<double>(network.weights()));
  const Guarded x = make.input(spec.input());
  const States initial(make, spec, spec.has_initial_state(), true, sd::initial_hidden<sd::AnyView>,
                       sd::initial_cell<sd::AnyView>);
  ref::RecurrentOperands given{std::nullopt, initial.initial()};
  if (spec.has_lengths()) given.lengths.emplace(sd::Shape{lengths.size()}, lengths);
  const auto extras = [&](std::initializer_list<const States*> more) {
    sd::Extras<void> all;
    if (spec.has_lengths()) all.add(sd::lengths(lengths));
    for (const States* states : more) {
      for (const sd::Extra<void>& one : states->named) all.add(one);
    }
    return all;
  };
  const auto forward = [&](auto&... saved) {
    Guarded y = make.output(spec.output());
    const States last(make, spec, spec.has_final_state(), false, sd::final_hidden<View>,
                      sd::final_cell<View>);
    if (spec.dropout() > 0) given.random = network.generator().state();
    network.forward(x.view(), y.view(), saved..., extras({&initial, &last}));
    const auto expected = ref::forward(spec, weights, x.initial(), given);
    check("y", y, expected.sequence);
    INFO("final states");
    last.check(make, expected.states, roundings);
    return y;
  };
  forward();
  if (!spec.trains()) return;

  sd::Saved saved(network);
  const Guarded y = forward(saved), dy = make.input(spec.output_gradient());
  const States d_last(make, spec, spec.has_final_state(), true,
                      sd::final_hidden_gradient<sd::AnyView>, sd::final_cell_gradient<sd::AnyView>);
  const States d_initial(make, spec, spec.has_initial_state(), false,
                         sd::initial_hidden_gradient<View>, sd::initial_cell_gradient<View>);
  const bool adds_x = random.one_in(3), adds_w = random.one_in(3);
  const Guarded dx =
      adds_x ? make.input(spec.input_gradient()) : make.output(spec.input_gradient());
  const Guarded dw = adds_w ? make.input(spec.weights()) : make.output(spec.weights());
  const auto more_x = sd::accumulate(dx.view()), more_w = sd::accumulate(dw.view());
  using Gradient = sd::Gradient<void>;
  network.backward(
      x.view(), y.view(), saved, dy.view(), adds_x ? Gradient(more_x) : Gradient(dx.view()),
      adds_w ? Gradient(more_w) : Gradient(dw.view()), extras({&initial, &d_last, &d_initial}));
  const auto expected =
      ref::backward(spec, weights, x.initial(), dy.initial(), given, d_last.initial());
  const Host& d_weights = expected.weights.values_for(spec);
  check("dx", dx, adds_x ? test::plus(expected.sequence, dx.initial()) : expected.sequence);
  check("dw", dw, adds_w ? test::plus(d_weights, dw.initial()) : d_weights);
  INFO("the initial states' gradients");
  d_initial.check(make, expected.states, roundings);
}

/// A relu's kink would turn a 16-bit rounding into another gradient.
sd::RecurrentBuilder<void> random_network(test::Random& random) {
  const test::RandomProblem p(random);
  const bool exact = sd::size_of(p.type) > 2;
  const auto cell = random.pick({sd::Cell::tanh, exact ? sd::Cell::relu : sd::Cell::gru,
                                 sd::Cell::lstm, sd::Cell::lstm, sd::Cell::gru});
  sd::Shape x{p.batch, random.pick({1, 2, 5, 9}), random.pick({1, 3, 8, 16})};
  std::int64_t hidden = random.pick({1, 5, 8, 32});
  const std::int64_t layers = random.pick({1, 1, 2, 3});
  if (!exact && random.one_in(8)) {  // Enough rows for cuBLASLt to split the weights' gradient.
    x = x.with(0, sd::detail::divide_up<std::int64_t>(random.pick({1281, 1537, 2561}), x[1]));
    hidden = std::min<std::int64_t>(hidden, 8);
  }
  auto builder =
      sd::rnn(p.type, cell)
          .input(random.one_in(3) ? sd::detail::steps_first(x) : p.layout(random, x, true))
          .hidden_size(hidden)
          .layers(layers)
          .alignment(p.alignment);
  builder = builder.bidirectional(random.one_in(2));
  builder = builder.bias(!random.one_in(5));
  builder = builder.lengths(random.one_in(2));
  builder = builder.initial_state(random.one_in(2));
  builder = builder.final_state(random.one_in(2));
  if (cell == sd::Cell::lstm && hidden > 1 && random.one_in(2))
    builder = builder.projection(random.between(1, hidden - 1));
  if (layers > 1 && random.one_in(2)) builder = builder.dropout(0.25).seed(3);
  return p.with_results(random, builder, true);
}

TEST_CASE("random recurrent networks match the reference", "[gpu][sweep]") {
  REQUIRE_GPU();
  REQUIRE_FULL_CUDNN();
  const sd::Context gpu;
  test::sweep(320, [&](test::Random& random) {
    const auto builder = random_network(random);
    const sd::RecurrentSpec spec = builder.spec();
    INFO(spec);
    Host values = random.values(spec.weights(), sd::DataType::float64);
    for (double& value : values.values())
      value /= std::sqrt(static_cast<double>(spec.hidden_size() + 2));
    std::vector<std::int32_t> lengths(static_cast<std::size_t>(spec.input().shape()[0]));
    for (std::int32_t& length : lengths)
      length = static_cast<std::int32_t>(random.between(0, spec.input().shape()[1]));
    check_network(gpu, builder.weights(sd::HostRecurrentWeights<double>(spec, values)).build(gpu),
                  random, lengths);
  });
}

TEST_CASE("layers that suit cuDNN's persistent kernel match the reference", "[gpu]") {
  REQUIRE_GPU();
  REQUIRE_FULL_CUDNN();
  const sd::Context gpu;
  test::Random random;
  const auto builder = sd::rnn(sd::DataType::float16, GENERATE(sd::Cell::lstm, sd::Cell::tanh))
                           .input({8, 6, 128})
                           .hidden_size(128)
                           .initial_state()
                           .final_state()
                           .training()
                           .weights(sd::init::xavier(1));
  check_network(gpu, builder.build(gpu), random, {});
  check_network(gpu, builder.layers(2).dropout(0.1).seed(1).build(gpu), random, {});
}

TEST_CASE("only a network whose sums cuBLASLt may split wrongly runs in float") {
  const auto widens = [](const auto& builder, bool training = true, int architecture = 90) {
    const sd::detail::Platform on{architecture, 132, 91900, 130100};
    return sd::detail::working_type(builder.spec(), training, on) != builder.spec().type();
  };
  const auto odd = sd::gru<sd::half>().input({13, 197, 64}).hidden_size(64);
  CHECK(widens(odd));
  CHECK(widens(odd.input({2561, 2, 64})));
  CHECK_FALSE(widens(odd, /*training=*/false));
  CHECK_FALSE(widens(odd, true, 80));
  CHECK_FALSE(widens(odd.input({13, 197, 512}).hidden_size(512)));
  CHECK_FALSE(widens(odd.input({64, 128, 64})));
  CHECK(widens(odd.input({64, 128, 64}).lengths()));
  CHECK_FALSE(widens(odd.input({8, 100, 64}).lengths()));
  CHECK(widens(odd.input({1, 2, 16136}), /*training=*/false));
}

TEST_CASE("16-bit networks that run in float match the reference", "[gpu]") {
  REQUIRE_GPU();
  REQUIRE_FULL_CUDNN();
  const sd::Context gpu;
  test::Random random;
  const auto builder = sd::lstm(GENERATE(sd::DataType::float16, sd::DataType::bfloat16))
                           .input({427, 3, 8})  // 1,281 rows.
                           .hidden_size(16)
                           .training()
                           .weights(sd::init::xavier(1));
  check_network(gpu, builder.build(gpu), random, {});
  std::vector<std::int32_t> lengths(427);
  for (std::int32_t& length : lengths) length = static_cast<std::int32_t>(random.between(0, 3));
  const auto whole = builder.lengths().initial_state().final_state().bidirectional().layers(2);
  check_network(gpu, whole.projection(8).build(gpu), random, lengths);
  check_network(gpu, whole.dropout(0.25).seed(1).build(gpu), random, lengths);
}

TEST_CASE("a float gradient keeps growing over many micro-batches", "[gpu]") {
  REQUIRE_GPU();
  REQUIRE_FULL_CUDNN();
  using T = sd::bfloat16;
  const sd::Context gpu;
  const auto builder = sd::gru<T>().input({1, 1, 8}).hidden_size(8).training();
  const auto gru = builder.float_parameter_gradients().weights(sd::init::xavier(1)).build(gpu);
  const sd::Tensor<T> ones = gpu.upload(test::filled<T>({1, 1, 8}, 1));
  sd::Tensor<T> y = gpu.zeros<T>(ones.layout()), dx = gpu.zeros<T>(ones.layout());
  sd::Tensor<float> once = gpu.uninitialized<float>(gru.spec().weights());
  sd::Tensor<float> total = gpu.zeros<float>(gru.spec().weights());
  sd::Saved saved(gru);
  gru.forward(ones, y, saved);
  gru.backward(ones, y, saved, ones, dx, once);
  for (int i = 0; i < 512; ++i) {
    gru.forward(ones, y, saved);
    gru.backward(ones, y, saved, ones, dx, sd::accumulate(total));
  }
  sd::HostTensor<double> expected = gpu.download(once).as<double>();
  for (double& value : expected.values()) value *= 512;
  test::check_matches(gpu.download(total).as<double>(), expected, sd::DataType::float32);
}

auto small_lstm() { return sd::lstm<float>().input({2, 3, 4}).hidden_size(5); }

TEST_CASE("a sequence of length 0 passes its state through unchanged", "[gpu][memcheck]") {
  REQUIRE_GPU();
  REQUIRE_FULL_CUDNN();
  const sd::Context gpu;
  test::Random random;
  const auto lstm =
      small_lstm().lengths().initial_state().final_state().weights(sd::init::xavier(1)).build(gpu);
  const auto x = gpu.upload(random.tensor<float>({2, 3, 4}));
  const auto h = gpu.upload(random.tensor<float>({1, 2, 5})),
             c = gpu.upload(random.tensor<float>({1, 2, 5}));
  auto last_h = gpu.uninitialized<float>(h.layout()), last_c = gpu.uninitialized<float>(c.layout());
  const auto run = [&](const sd::Extra<void>& lengths) {
    return lstm(x, {lengths, sd::initial_hidden(h), sd::initial_cell(c), sd::final_hidden(last_h),
                    sd::final_cell(last_c)});
  };
  const std::vector lengths{3, 0};
  const sd::Tensor<float> y = run(sd::lengths(lengths));
  const auto of = [&](const sd::Tensor<float>& state, int b) {
    return gpu.download(state.view().slice(1, b, b + 1)).values();
  };
  CHECK(of(last_h, 1) == of(h, 1));
  CHECK(of(last_c, 1) == of(c, 1));
  CHECK(of(last_h, 0) != of(h, 0));
  CHECK(test::all_equal(gpu.download(y.view().slice(0, 1, 2)), 0));
  CHECK_REFUSED(run(sd::lengths(gpu.zeros<std::int32_t>({2}))), sd::InvalidArgument,
                "lengths is device memory");
  auto out = gpu.zeros<float>(y.layout());
  const sd::Extras<float> extras{sd::lengths(lengths), sd::initial_hidden(h), sd::initial_cell(c),
                                 sd::final_hidden(last_h), sd::final_cell(last_c)};
  CHECK_REFUSED(sd::CudaGraph(gpu, [&] { lstm.forward(x, out, extras); }), sd::InvalidArgument,
                "outside the capture");
}

TEST_CASE("two training steps give equal gradients, and each needs its own forward",
          "[gpu][memcheck]") {
  REQUIRE_GPU();
  REQUIRE_FULL_CUDNN();
  const sd::Context gpu;
  const auto lstm = small_lstm().training().weights(sd::init::xavier(1)).build(gpu);
  const auto x = gpu.upload(test::Random().tensor<float>({2, 3, 4})),
             dy = gpu.upload(test::filled<float>({2, 3, 5}, 1));
  auto y = gpu.zeros<float>(dy.layout()), dx = gpu.zeros<float>(x.layout()),
       dw = gpu.zeros<float>(lstm.spec().weights());
  sd::Saved saved(lstm);
  CHECK_REFUSED(lstm.backward(x, y, saved, dy, dx, dw), sd::InvalidArgument, "no forward pass");
  const sd::CudaGraph step(gpu, [&] {
    lstm.forward(x, y, saved);
    lstm.backward(x, y, saved, dy, dx, dw);
  });
  step.replay();
  const sd::HostTensor<float> first = gpu.download(dw);
  step.replay();
  CHECK(gpu.download(dw).values() == first.as<float>().values());
  CHECK(test::largest(gpu.download_as<double>(lstm.part_of(dw, "weight_hh_l0"))) > 0.01);
  CHECK_REFUSED(lstm.backward(x, y, saved, dy, dx, dw), sd::InvalidArgument, "no forward pass");
}

TEST_CASE("the shapes of a dynamic LSTM share its weights", "[gpu]") {
  REQUIRE_GPU();
  REQUIRE_FULL_CUDNN();
  const sd::Context gpu;
  auto lstm = sd::dynamic(
      gpu, [](const sd::Layout& x) { return small_lstm().input(x).weights(sd::init::xavier(1)); });
  CHECK(lstm.at({1, 2, 4})->weights().data() == lstm.at({3, 7, 4})->weights().data());
}

TEST_CASE("a shape that needs float copies runs inside a range that was warmed up", "[gpu]") {
  REQUIRE_GPU();
  REQUIRE_FULL_CUDNN();
  const sd::Context gpu;
  auto gru = sd::dynamic(gpu, [](const sd::Layout& x) {
    return sd::gru<sd::half>().input(x).hidden_size(64).training().weights(sd::init::xavier(1));
  });
  gru.warm_up(
      196, 200,
      [](std::int64_t steps) {
        return sd::Layout({13, steps, 64});
      },
      /*step=*/4);
  CHECK(gru.at({13, 197, 64})->spec().input().shape()[1] == 197);
}

TEST_CASE("65,536 steps are refused, naming the limit") {
  REQUIRE_FULL_CUDNN();
  const auto steps = [](int count) {
    return small_lstm().input({1, count, 4}).check(sd::GpuProfile::h100());
  };
  CHECK(steps(65535).ok());
  CHECK_THAT(steps(65536).error, ContainsSubstring("up to 65535 steps"));
}

TEST_CASE("weights are set by gate or by PyTorch's names, and none may be left out") {
  const sd::RecurrentSpec spec =
      sd::gru<float>().input({1, 1, 2}).hidden_size(2).bias(false).spec();
  sd::HostRecurrentWeights<float> weights(spec);
  const auto rows = [](double value) { return test::filled<float>({2, 2}, value); };
  constexpr auto part = sd::RecurrentPart::hidden_weight;
  weights.set("weight_ih_l0", test::filled<float>({6, 2}, 9))
      .set(sd::Gate::candidate, part, rows(3))
      .set(sd::Gate::reset, part, rows(1));
  CHECK_REFUSED(weights.values_for(spec), sd::InvalidArgument,
                "the update gate of weight_hh_l0 was never set");
  weights.set(sd::Gate::update, part, rows(2));
  CHECK(weights.get("weight_hh_l0").values() ==
        std::vector<float>{1, 1, 1, 1, 2, 2, 2, 2, 3, 3, 3, 3});
  CHECK(weights.values_for(spec).shape() == sd::Shape{24});

  CHECK_REFUSED(weights.set(sd::Gate::forget, part, rows(0)), sd::InvalidArgument,
                "no forget gate");
  CHECK_REFUSED(weights.set("bias_ih_l0", rows(0)), sd::InvalidArgument, "no tensor \"bias_ih_l0\"",
                "weight_hh_l0");
  CHECK_REFUSED(weights.set("weight_ih_l0", test::filled<float>({2, 6}, 0)), sd::InvalidArgument,
                "[2,6]", "[6,2]");
  CHECK_REFUSED(weights.values_for(small_lstm().spec()), sd::InvalidArgument, "another network");
}

TEST_CASE("a recurrent network's mistakes are refused") {
  CHECK_REFUSED(small_lstm().input({3, 4}).spec(), sd::InvalidArgument,
                "lstm: input [3,4] has rank 2");
  CHECK_REFUSED(small_lstm().projection(5).spec(), sd::InvalidArgument, "projection(5)");
  CHECK_REFUSED(small_lstm().dropout(0.1).seed(1).spec(), sd::InvalidArgument, "between layers");
  CHECK_REFUSED(small_lstm().layers(2).dropout(0.1).spec(), sd::InvalidArgument, ".seed(n)");
  CHECK_REFUSED(small_lstm().layers(0).spec(), sd::InvalidArgument, "layers(0)");
  CHECK_REFUSED(sd::gru<float>().input({1, 1, 1}).spec(), sd::InvalidArgument, "no hidden_size");
}

}  // namespace recurrent_test
