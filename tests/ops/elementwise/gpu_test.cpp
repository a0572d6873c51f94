#include <algorithm>
#include <numeric>

#include "ops/against_reference.hpp"
#include "ops/elementwise/cases.hpp"

namespace elementwise_gpu_test {

using namespace elementwise_cases;  // NOLINT(google-build-using-namespace)
using test::Guarded;
using test::Random;

/// Values out of range saturate.
template <class T>
sd::AnyView upload(const sd::Context& gpu, DataType type, const sd::HostTensor<T>& values,
                   const sd::Layout& layout) {
  return sd::detail::with_element_type(type, [&](auto zero) -> sd::AnyView {
    return gpu.upload(values.template cast<decltype(zero)>(), layout).view();
  });
}

template <class T>
sd::HostTensor<T> download(const sd::Context& gpu, const sd::AnyView& view) {
  return sd::detail::with_element_type(view.type(), [&](auto zero) {
    return gpu.download<decltype(zero)>(view).template cast<T>();
  });
}

Wholes edges_of(DataType type) {
  using Limits = std::numeric_limits<std::int64_t>;
  const Wholes all({19}, {Limits::min(), Limits::min() + 1, -(1LL << 32), -100, -7, -2, -1, 0, 1, 2,
                          3, 7, 8, 31, 32, 63, 64, (1LL << 53) + 1, Limits::max()});
  return sd::detail::with_element_type(
      type, [&](auto zero) { return all.cast<decltype(zero)>().template cast<std::int64_t>(); });
}

Values numbered_rows(std::size_t count) {
  Values rows({count, 1, 1});
  std::iota(rows.values().begin(), rows.values().end(), 0);
  return rows;
}

template <class T>
sd::HostTensor<T> column(const sd::HostTensor<T>& row) {
  return {{row.shape()[0], 1}, {row.values().begin(), row.values().end()}};
}

/// The output of a graph from `table_of`, on each pair of `values`.
template <class T>
sd::HostTensor<T> run_table(const sd::Context& gpu, const sd::Graph& g, DataType type,
                            const sd::HostTensor<T>& values) {
  const sd::FusedGraph built = g.build(gpu);
  const Values rows = numbered_rows(static_cast<std::size_t>(built.output_layout(0).shape()[0]));
  return download<T>(gpu, built(upload(gpu, type, column(values), column(values).shape()),
                                upload(gpu, type, values, values.shape()),
                                upload(gpu, DataType::int32, rows, rows.shape())));
}

TEST_CASE("elementwise chains of integers equal the reference at every edge", "[gpu]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  const DataType type = GENERATE(from_range(integer_types));
  const Wholes edges = edges_of(type);
  const std::int64_t n = edges.shape()[0];
  const auto check_row = [&](const Wholes& table, std::size_t row, const Wholes& expected) {
    const auto actual =
        table.values().subspan(row * expected.values().size(), expected.values().size());
    CHECK(std::vector(actual.begin(), actual.end()) == Wholes(expected).values());
  };
  const std::vector<Operator> kinds = all_for(type, Operator::shift_right);
  const Wholes table = run_table(gpu, operator_table(kinds, type, n), type, edges);
  for (std::size_t i = 0; i < kinds.size(); ++i) {
    const auto spec = sd::arithmetic(type, kinds[i]).left({n, 1}).right({n}).spec();
    INFO(spec);
    check_row(table, i, sd::reference::forward(spec, column(edges), edges));
  }
  if (type != DataType::int8) return;
  const Wholes actual = run_table(gpu, function_table(type, n), type, edges);
  test::check_equal(actual, sd::reference::forward(
                                function_table(type, n),
                                {column(edges).as<double>(), edges.as<double>(),
                                 numbered_rows(static_cast<std::size_t>(actual.shape()[0]))})[0]);
}

TEST_CASE("elementwise chains of floats match the reference, NaN and infinity too", "[gpu]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  constexpr DataType type = DataType::float32;
  const Values x(
      {13}, {not_a_number, -infinity, -5.5, -2.5, -1, -0.625, 0, 0.5, 1, 1.5, 2, 9.25, infinity});
  for (const sd::Graph& g :
       {function_table(type, 13), relation_table(type, 13),
        operator_table({Operator::remainder, Operator::fmod, Operator::prelu}, type, 13)}) {
    const Values actual = run_table(gpu, g, type, x);
    const Values rows = numbered_rows(static_cast<std::size_t>(actual.shape()[0]));
    test::Allowance allowance{/*absolute=*/1e-7, /*relative=*/1e-6};
    allowance.takes_nan = true;
    test::check_judgement(
        test::judge(actual, sd::reference::forward(g, {column(x), x, rows})[0], allowance));
  }
}

TEST_CASE("an elementwise mask after a product is exact", "[gpu][memcheck]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  Random random;
  const sd::Graph g = masked_product(random);
  const Values x = random.sparse({24, 32});
  const Wholes ids = random.integers<std::int64_t>({24, 32}, -9, 9);
  test::check_equal(
      download<double>(gpu, g.build(gpu)(gpu.upload(x.as<sd::half>()), gpu.upload(ids))),
      sd::reference::forward(g, {x, ids.as<double>()})[0]);
}

TEST_CASE("an elementwise function refuses the gradient of an input that it overwrote", "[gpu]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  sd::Tensor<float> x = gpu.zeros<float>({5}), dy = gpu.upload(test::filled<float>({5}, 3));
  const sd::Unary<float> exp = sd::unary<float>(Function::exp).input({5}).training().build(gpu);
  static_cast<void>(exp(x));
  exp.backward(x, dy, dy);
  CHECK(test::all_equal(gpu.download(dy), 3));
  exp.forward(x, x);
  static_cast<void>(sd::unary<float>(Function::log).input({5}).build(gpu)(x));
  CHECK_REFUSED(exp.backward(x, dy, dy), sd::InvalidArgument, "exp: the gradient needs x",
                "an output of its own");
  const auto is_zero = sd::unary<float, std::uint8_t>(Function::logical_not).input({5}).build(gpu);
  CHECK(test::all_equal(gpu.download(is_zero(gpu.zeros<float>({5}))), 1));
}

TEST_CASE("the longest chain of choices runs", "[gpu]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  const sd::Shape whole{2, 3, 4, 5, 6, 2};
  sd::Graph g;
  sd::Symbol y = g.input<float>(whole);
  for (int i = 0; i < 16; ++i) {
    const auto keeps = test::filled<std::uint8_t>({2, 1, 4, 1, 6, 1}, i == 9 ? 0 : 1);
    y = where(g.constant(keeps), y, g.constant(test::filled<float>({1, 3, 1, 5, 1, 2}, i)));
  }
  g.output(y);
  CHECK(test::all_equal(download<double>(gpu, g.build(gpu)(gpu.zeros<float>(whole))), 9));
}

/// One problem of the sweep.
class Problem {
 public:
  Problem(const sd::Context& gpu, Random& random)
      : gpu_(gpu), random_(random), family_(random.family()), type_(family_.float_type()) {
    sd::Integers extents{random.one_in(12) ? 0 : random.between(2, 9)};
    for (std::int64_t rank = family_.between(1, 3); rank > 0; --rank)
      extents.push_back(family_.pick({1, 3, 8, 17, 32}));
    shape_ = sd::Shape(extents);
  }

  void check_function() {
    const auto function =
        static_cast<Function>(family_.between(0, static_cast<int>(Function::atanh)));
    const auto built = sd::unary(type_, function).input(layout()).training().build(gpu_);
    const sd::FunctionSpec& spec = built.spec();
    INFO(spec);
    const test::Operands make(gpu_, built, random_);
    const Guarded x = make.input(spec.input(), [&](double value) {
      return function <= Function::trunc ? 4 * value
                                         : (function == Function::acosh ? 2 : 0.5) + 0.4 * value;
    });
    const Guarded y = make.output(spec.output()), dy = make.input(spec.output_gradient());
    built.forward(x.view(), y.view());
    make.check(y, sd::reference::forward(spec, x.initial()));
    make.check_gradient("dx", spec.input_gradient(),
                        sd::reference::backward(spec, x.initial(), dy.initial()),
                        [&](const auto& dx) { built.backward(x.view(), dy.view(), dx); });
  }

  void check_operator() {
    const Operator kind = family_.pick({Operator::remainder, Operator::fmod, Operator::prelu});
    const auto built = with_sides(sd::arithmetic(type_, kind)).training().build(gpu_);
    const sd::ArithmeticSpec& spec = built.spec();
    INFO(spec);
    const test::Operands make(gpu_, built, random_);
    const Guarded a = make.input(spec.left());
    const Guarded b = make.input(
        spec.right(), [](double value) { return value / 2 + std::copysign(0.25, value); });
    const Guarded y = make.output(spec.output()), dy = make.whole_input(spec.output_gradient());
    built.forward(a.view(), b.view(), y.view());
    make.check(y, sd::reference::forward(spec, a.initial(), b.initial()));
    const auto expected = sd::reference::backward(spec, a.initial(), b.initial(), dy.initial());
    make.check_gradient(
        "d_left", spec.left_gradient(), expected.left,
        [&](const auto& d) { built.backward_left(a.view(), b.view(), dy.view(), d); }, 1);
    make.check_gradient(
        "d_right", spec.right_gradient(), expected.right,
        [&](const auto& d) { built.backward_right(a.view(), b.view(), dy.view(), d); }, 1);
  }

  void check_where() {
    const sd::Layout mask = layout();
    const auto built = with_sides(sd::where(type_)).condition(mask).training().build(gpu_);
    const sd::WhereSpec& spec = built.spec();
    INFO(spec);
    const test::Operands make(gpu_, built, random_);
    const Booleans condition = random_.integers<std::uint8_t>(mask.shape(), 0, 2);
    const auto on_gpu = gpu_.upload(condition, mask);
    const Guarded a = make.input(spec.left()), b = make.input(spec.right());
    const Guarded y = make.output(spec.output()), dy = make.whole_input(spec.output_gradient());
    built.forward(on_gpu, a.view(), b.view(), y.view());
    make.check(y, sd::reference::forward(spec, condition, a.initial(), b.initial()),
               test::Allowance());
    const auto expected = sd::reference::backward(spec, condition, dy.initial());
    make.check_gradient("d_left", spec.left_gradient(), expected.left,
                        [&](const auto& d) { built.backward_left(on_gpu, dy.view(), d); });
    make.check_gradient("d_right", spec.right_gradient(), expected.right,
                        [&](const auto& d) { built.backward_right(on_gpu, dy.view(), d); });
  }

  /// An operator on integers, and a relation on any type.
  void check_exact() {
    const DataType whole = integer_types.at(static_cast<std::size_t>(family_.between(0, 3)));
    const std::vector<Operator> kinds = all_for(whole, Operator::shift_right);
    check_pair(sd::arithmetic(whole, kinds.at(static_cast<std::size_t>(
                                         family_.between(0, sd::Integer(kinds.size()) - 1)))));
    const auto relation =
        static_cast<Relation>(family_.between(0, static_cast<int>(Relation::logical_xor)));
    check_pair(sd::relation(family_.one_in(2) ? whole : type_, relation));
  }

 private:
  /// Of a shape that broadcasts to the problem's.
  sd::Layout layout() {
    sd::Shape own = shape_;
    for (std::size_t axis = 0; axis < own.rank(); ++axis) {
      if (family_.one_in(4)) own = own.with(axis, 1);
    }
    Random strides = family_.branch();
    return family_.one_in(2) ? strides.any_strides(own, false) : sd::Layout(own);
  }

  template <class Builder>
  Builder with_sides(const Builder& builder) {
    const Builder with_left = builder.left(layout());
    return with_left.right(layout());
  }

  template <class Builder>
  void check_pair(const Builder& builder) {
    const auto built = with_sides(builder).build(gpu_);
    const auto& spec = built.spec();
    INFO(spec);
    const std::int64_t least = spec.type() == DataType::uint8 ? 0 : -9;
    const Wholes a = random_.integers<std::int64_t>(spec.left().shape(), least, 20);
    const Wholes b = random_.integers<std::int64_t>(spec.right().shape(), least, 20);
    const auto y = built(upload(gpu_, spec.type(), a, spec.left()),
                         upload(gpu_, spec.type(), b, spec.right()));
    const bool is_exact = download<std::int64_t>(gpu_, y).values() ==
                          sd::reference::forward(spec, a, b).template cast<std::int64_t>().values();
    CHECK(is_exact);
  }

  const sd::Context& gpu_;
  Random& random_;
  Random family_;
  DataType type_;
  sd::Shape shape_;
};

TEST_CASE("random elementwise operations match the reference", "[gpu][sweep][memcheck]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  test::sweep_families(16, [&](Random& random) {
    constexpr std::array checks{&Problem::check_function, &Problem::check_operator,
                                &Problem::check_where, &Problem::check_exact};
    (Problem(gpu, random).*checks.at(random.problem() % checks.size()))();
  });
}

}  // namespace elementwise_gpu_test
