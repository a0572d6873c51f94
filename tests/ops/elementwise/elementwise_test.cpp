// The references against PyTorch's values, the refusals, and graphs. None of it needs a GPU.

#include <cmath>
#include <safednn/detail/graph/piece_call.hpp>

#include "ops/elementwise/cases.hpp"
#include "support/kernels.hpp"

// The functions of symbols do not hide those of <cmath>, even inside the library's namespace.
namespace safednn {
static_assert(std::is_same_v<decltype(exp(1.0) + floor(1.0) + remainder(1.0, 2.0)), double>);
}  // namespace safednn

namespace elementwise_test {

using namespace elementwise_cases;  // NOLINT(google-build-using-namespace)
using Doubles = std::vector<double>;
using Bytes = std::vector<std::uint8_t>;

#define CHECK_INVALID(expression, ...) CHECK_REFUSED(expression, sd::InvalidArgument, __VA_ARGS__)

template <class T>
T computed(Operator kind, T a, T b) {
  const auto spec = sd::arithmetic<T>(kind).left({1}).right({1}).spec();
  return sd::reference::forward(spec, sd::HostTensor<T>({1}, {a}), sd::HostTensor<T>({1}, {b}))
      .at({0});
}

template <class T>
T computed(Function function, T x) {
  const auto spec = sd::unary(sd::data_type_of<T>, function).input({1}).spec();
  return sd::reference::forward(spec, sd::HostTensor<T>({1}, {x})).at({0});
}

/// What `make` computes on the host, from an input of `type` with these values.
Doubles through_graph(DataType type, const Doubles& values,
                      const std::function<sd::Symbol(const sd::Symbol&)>& make) {
  sd::Graph g;
  g.output(make(g.input(type, {values.size()})));
  return std::move(sd::reference::forward(g, {Values({values.size()}, values)})[0]).values();
}

std::vector<sd::detail::PieceCall> pieces_of(const sd::Graph& g) {
  const sd::detail::GraphNodes& nodes = sd::detail::GraphAccess::nodes(g);
  std::vector<sd::detail::PieceCall> calls;
  for (const sd::detail::Piece& piece : sd::detail::cut(nodes))
    calls.push_back(sd::detail::PieceWriter::write(nodes, piece, 16));
  return calls;
}

TEST_CASE("elementwise operators on int8 are PyTorch's") {
  const sd::HostTensor<std::int8_t> a({7}, {127, -128, -7, 7, -1, 3, -100});
  const sd::HostTensor<std::int8_t> b({7}, {3, 2, 2, -2, -3, 8, 100});
  const std::vector<std::pair<Operator, Doubles>> cases{
      {Operator::add, {-126, -126, -5, 5, -4, 11, 0}},
      {Operator::subtract, {124, 126, -9, 9, 2, -5, 56}},
      {Operator::multiply, {125, 0, -14, -14, 3, 24, -16}},
      {Operator::divide, {42, -64, -3, -3, 0, 0, -1}},
      {Operator::minimum, {3, -128, -7, -2, -3, 3, -100}},
      {Operator::maximum, {127, 2, 2, 7, -1, 8, 100}},
      {Operator::power, {127, 0, 49, 0, -1, -95, 0}},
      {Operator::remainder, {1, 0, 1, -1, -1, 3, 0}},
      {Operator::fmod, {1, 0, -1, 1, -1, 3, 0}},
      {Operator::bitwise_and, {3, 0, 0, 6, -3, 0, 4}},
      {Operator::bitwise_or, {127, -126, -5, -1, -1, 11, -4}},
      {Operator::bitwise_xor, {124, -126, -5, -7, 2, 11, -8}},
      {Operator::shift_left, {-8, 0, -28, 0, 0, 0, 0}},
      {Operator::shift_right, {15, -32, -2, 0, -1, 0, -1}}};
  for (const auto& one : cases) {
    const auto spec = sd::arithmetic<std::int8_t>(one.first).left({7}).right({7}).spec();
    INFO(spec);
    CHECK(sd::reference::forward(spec, a, b).as<double>().values() == one.second);
    CHECK(sd::reference::forward(spec, a.as<double>(), b.as<double>()).values() == one.second);
  }
}

TEST_CASE("elementwise references are exact for all of int64, and know that uint8 has no sign") {
  constexpr std::int64_t large = (std::int64_t{1} << 62) + 1;
  CHECK(computed<std::int64_t>(Operator::power, 3, 41) == -420491770248316829);
  CHECK(computed<std::int64_t>(Operator::multiply, large, 3) == -4611686018427387901);
  CHECK(computed<std::int64_t>(Operator::remainder, -large, 2) == 1);
  CHECK(computed(Function::abs, -large) == large);
  CHECK(computed(Function::round, large) == large);
  CHECK(computed(Function::bitwise_not, large) == -large - 1);
  const Wholes a({1}, {large}), b({1}, {large - 1});
  const auto greater = sd::relation<std::int64_t>(Relation::greater).left({1}).right({1});
  CHECK(sd::reference::forward(greater.spec(), a, b).at({0}) == 1);
  const auto choice = sd::where<std::int64_t>().condition({1}).left({1}).right({1});
  CHECK(sd::reference::forward(choice.spec(), Booleans({1}, {1}), a, b).at({0}) == large);

  CHECK(computed<std::uint8_t>(Operator::subtract, 3, 5) == 254);
  CHECK(computed<std::uint8_t>(Operator::divide, 200, 255) == 0);
  CHECK(computed<std::uint8_t>(Operator::shift_right, 200, 8) == 0);
  CHECK(computed<std::uint8_t>(Function::negate, 1) == 255);
  CHECK(computed<std::uint8_t>(Function::bitwise_not, 1) == 254);
}

TEMPLATE_TEST_CASE("elementwise integer results are defined where C++'s are not", "", std::int8_t,
                   std::int32_t, std::int64_t) {
  constexpr TestType least = std::numeric_limits<TestType>::min();
  CHECK(computed<TestType>(Operator::divide, least, -1) == least);
  CHECK(computed(Function::abs, least) == least);
  CHECK(computed(Function::negate, least) == least);
  for (const Operator kind : {Operator::divide, Operator::remainder, Operator::fmod})
    CHECK(computed<TestType>(kind, -5, 0) == 0);
  CHECK(computed<TestType>(Operator::remainder, least, -1) == 0);
  CHECK(computed<TestType>(Operator::power, 0, -1) == 0);
  CHECK(computed<TestType>(Operator::power, -1, least) == 1);
  CHECK(computed<TestType>(Operator::shift_left, 1, 8 * sizeof least - 1) == least);
  CHECK(computed<TestType>(Operator::shift_left, 1, 8 * sizeof least) == 0);
}

TEST_CASE("elementwise remainders and prelu are PyTorch's, with their gradients") {
  const Values a({6}, {5.5, -5.5, 5.5, -5.5, 0, -4}), b({6}, {2, 2, -2, -2, 3, 2});
  const auto check = [&](Operator kind, const Doubles& y, const Doubles& da, const Doubles& db) {
    const auto spec = sd::arithmetic<double>(kind).left({6}).right({6}).training().spec();
    INFO(spec);
    CHECK(sd::reference::forward(spec, a, b).values() == y);
    auto gradients = sd::reference::backward(spec, a, b, test::filled<double>({6}, 1));
    CHECK(std::move(gradients.left).values() == da);
    CHECK(std::move(gradients.right).values() == db);
  };
  check(Operator::remainder, {1.5, 0.5, -0.5, -1.5, 0, 0}, Doubles(6, 1), {-2, 3, 3, -2, 0, 2});
  check(Operator::fmod, {1.5, -1.5, 1.5, -1.5, 0, 0}, Doubles(6, 1), {-2, 2, 2, -2, 0, 2});
  check(Operator::prelu, {5.5, -11, 5.5, 11, 0, -8}, {1, 2, 1, -2, 3, 2},
        {0, -5.5, 0, -5.5, 0, -4});
}

TEST_CASE("elementwise functions are PyTorch's, with their gradients") {
  struct Case {
    Function function;
    double x, y, slope;
  };
  const std::vector<Case> cases{{Function::abs, -2.5, 2.5, -1},
                                {Function::negate, -2.5, 2.5, -1},
                                {Function::sign, -2.5, -1, 0},
                                {Function::floor, -2.5, -3, 0},
                                {Function::ceil, -2.5, -2, 0},
                                {Function::round, -2.5, -2, 0},
                                {Function::trunc, 2.75, 2, 0},
                                {Function::exp, 0.625, 1.868245957432, 1.868245957432},
                                {Function::expm1, 0.625, 0.8682459574322, 1.868245957432},
                                {Function::log, 0.625, -0.4700036292457, 1.6},
                                {Function::log1p, 0.625, 0.4855078157817, 0.6153846153846},
                                {Function::sqrt, 0.625, 0.7905694150421, 0.6324555320337},
                                {Function::rsqrt, 0.625, 1.264911064067, -1.011928851254},
                                {Function::reciprocal, 0.625, 1.6, -2.56},
                                {Function::erf, 0.625, 0.6232408821884, 0.7634995357606},
                                {Function::sin, 0.625, 0.5850972729405, 0.8109631195052},
                                {Function::cos, 0.625, 0.8109631195052, -0.5850972729405},
                                {Function::tan, 0.625, 0.7214844409909, 1.520539798592},
                                {Function::asin, 0.625, 0.675131532937, 1.281025230441},
                                {Function::acos, 0.625, 0.8956647938579, -1.281025230441},
                                {Function::atan, 0.625, 0.5585993153436, 0.7191011235955},
                                {Function::sinh, 0.625, 0.6664922644566, 1.201753692976},
                                {Function::cosh, 0.625, 1.201753692976, 0.6664922644566},
                                {Function::asinh, 0.625, 0.590143685782, 0.8479983040051},
                                {Function::acosh, 1.75, 1.15881036043, 0.6963106238228},
                                {Function::atanh, 0.625, 0.7331685343967, 1.641025641026}};
  for (const Case& one : cases) {
    const auto spec = sd::unary<double>(one.function).input({1}).training().spec();
    INFO(spec);
    CHECK_THAT(computed(one.function, one.x), WithinAbs(one.y, 1e-12));
    CHECK_THAT(sd::reference::backward(spec, Values({1}, {one.x}), Values({1}, {-2})).at({0}),
               WithinAbs(-2 * one.slope, 2e-12));
  }
  CHECK(computed(Function::round, 3.5) == 4);
  CHECK(std::isnan(computed(Function::sign, not_a_number)));
}

TEST_CASE("elementwise booleans treat NaN and zero as C++ does") {
  const Values a({5}, {1, 2, -3, not_a_number, -0.0}), b({5}, {2, 2, -infinity, not_a_number, 7});
  const auto related = [&](Relation kind) {
    return sd::reference::forward(sd::relation<double>(kind).left({5}).right({5}).spec(), a, b)
        .values();
  };
  CHECK(related(Relation::equal) == Bytes{0, 1, 0, 0, 0});
  CHECK(related(Relation::not_equal) == Bytes{1, 0, 1, 1, 1});
  CHECK(related(Relation::less) == Bytes{1, 0, 0, 0, 1});
  CHECK(related(Relation::less_equal) == Bytes{1, 1, 0, 0, 1});
  CHECK(related(Relation::greater) == Bytes{0, 0, 1, 0, 0});
  CHECK(related(Relation::greater_equal) == Bytes{0, 1, 1, 0, 0});
  CHECK(related(Relation::logical_and) == Bytes{1, 1, 1, 1, 0});
  CHECK(related(Relation::logical_or) == Bytes{1, 1, 1, 1, 1});
  CHECK(related(Relation::logical_xor) == Bytes{0, 0, 0, 0, 1});
  const auto tested = [&](Function function, const Values& x) {
    return sd::reference::forward(sd::unary<double, std::uint8_t>(function).input({5}).spec(), x)
        .values();
  };
  CHECK(tested(Function::is_nan, b) == Doubles{0, 0, 0, 1, 0});
  CHECK(tested(Function::is_infinite, b) == Doubles{0, 0, 1, 0, 0});
  CHECK(tested(Function::logical_not, a) == Doubles{0, 0, 0, 0, 1});
}

TEST_CASE("an elementwise choice broadcasts all three operands, and sums its gradients") {
  const auto builder = sd::where<double>().condition({2, 1}).left({3}).right(sd::Shape());
  const sd::WhereSpec spec = builder.training().spec();
  const Booleans condition({2, 1}, {7, 0});
  CHECK(sd::reference::forward(spec, condition, Values({3}, {1, 2, 3}), Values(sd::Shape(), {9}))
            .values() == Doubles{1, 2, 3, 9, 9, 9});
  auto gradients = sd::reference::backward(spec, condition, Values({2, 3}, {1, 2, 3, 4, 5, 6}));
  CHECK(std::move(gradients.left).values() == Doubles{1, 2, 3});
  CHECK(std::move(gradients.right).values() == Doubles{15});
  CHECK(builder.condition(test::nhwc({2, 4, 5, 3})).spec().output() == test::nhwc({2, 4, 5, 3}));
}

TEST_CASE("elementwise booleans may be at any address, if the others may be at any element's") {
  const auto alignment_under = [](int bytes) {
    const auto builder = sd::where<float>().condition({8}).left({8}).right({8}).alignment(bytes);
    return sd::detail::calls_of(builder.spec()).at(0).parameters().at(0).alignment;
  };
  CHECK(alignment_under(4) == 1);
  CHECK(alignment_under(8) == 8);
}

TEST_CASE("an elementwise operation refuses a type, a shape or a gradient that it lacks") {
  const auto pair = [](const auto& builder) { return builder.left({2}).right({2}); };
  CHECK_INVALID(pair(sd::arithmetic<float>(Operator::shift_left)).spec(),
                "shift_left: the element type is float", "Use int8_t");
  CHECK_INVALID(pair(sd::arithmetic<std::int32_t>(Operator::prelu)).spec(),
                "prelu: the element type is int32_t", "Use float");
  CHECK_INVALID(pair(sd::arithmetic<std::int32_t>(Operator::add)).training().spec(),
                "int32_t has no gradients");
  CHECK_INVALID(pair(sd::relation<float>(Relation::less)).training().spec(),
                "less: a boolean has no gradient");
  CHECK_INVALID(pair(sd::relation<float>(Relation::less)).right({3}).spec(),
                "left [2] and right [3] do not broadcast");
  CHECK_INVALID(pair(sd::where<float>()).spec(), "where: no condition", ".condition(");
  CHECK_INVALID(pair(sd::where<float>()).condition({3}).spec(),
                "condition [3] and the sides [2] do not broadcast");
  CHECK_INVALID(sd::unary<std::int64_t>(Function::exp).input({2}).spec(),
                "exp: the element type is int64_t");
  CHECK_INVALID(sd::unary<float>(Function::bitwise_not).input({2}).spec(), "Use int8_t");
  CHECK_INVALID(sd::unary<float>(Function::is_nan).input({2}).spec(),
                "is_nan: it gives uint8_t, not float", "sd::unary<float, uint8_t>()");
  CHECK_INVALID(sd::unary(DataType::float32, Function::is_nan).input({2}).training().spec(),
                "a boolean has no gradient");
}

TEST_CASE("an elementwise node refuses a number or a symbol of the wrong type, at its line") {
  sd::Graph g;
  const sd::Symbol x = g.input<float>({2}), ids = g.input<std::int64_t>({2}), mask = x > 0;
  const auto here = [](int line) { return "(elementwise_test.cpp:" + std::to_string(line) + ')'; };
  CHECK_INVALID(ids * 0.5, "multiply: the number is 0.5", "whole numbers", here(__LINE__));
  CHECK_INVALID(mask > -1, "greater: the number is -1", "from 0 to 255", here(__LINE__));
  CHECK_INVALID(where(mask, ids, infinity), "where: the number is inf", here(__LINE__));
  CHECK_INVALID(exp(ids), "exp: ", ".to<float>()", here(__LINE__));
  CHECK_INVALID(ids + not_a_number, "the number is nan");
  CHECK_INVALID(ids + ((1LL << 53) + 1), "9007199254740993 is beyond 2^53", "constant()");
  CHECK_NOTHROW(maximum(ids, std::numeric_limits<std::int64_t>::min()));
  CHECK_INVALID(where(x, x, 0), "condition holds float", ".to<uint8_t>()");
  CHECK_INVALID(where(mask, x, ids), "right holds int64_t", ".to<float>()");
  CHECK_INVALID(where(mask, 1, 0), "where: both sides are numbers");
  CHECK_INVALID(g.apply(sd::where<float>(), x, x), "the condition and the two sides");
}

TEST_CASE("elementwise nodes compute on the host what their types would") {
  using S = const sd::Symbol&;
  CHECK(through_graph(DataType::int8, {100, -128, 7}, [](S x) { return (x + x) / 2; }) ==
        Doubles{-28, 0, 7});
  CHECK(through_graph(DataType::float32, {0.7F}, [](S x) { return remainder(x, 0.7); }) ==
        Doubles{0});
  CHECK(through_graph(DataType::uint8, {0, 1}, [](S x) { return -x; }) == Doubles{0, 255});
  CHECK(through_graph(DataType::int32, {-7, 7}, [](S x) { return remainder(x, 3) - abs(x); }) ==
        Doubles{-5, -6});
  CHECK(through_graph(DataType::float32, {0.1F, 0.2F}, [](S x) { return equal(x, 0.1); }) ==
        Doubles{1, 0});
  CHECK(through_graph(DataType::float32, {0.7F}, [](S x) { return floor(x * 10); }) == Doubles{7});
  CHECK(through_graph(DataType::float16, {0.25, 4}, [](S x) {
          return where(x >= 0.5, rsqrt(x), -infinity);
        }) == Doubles{-infinity, 0.5});
  CHECK(through_graph(DataType::float64, {-2, 0, 1},
                      [](S x) { return logical_xor(x <= 0, logical_not(x)); }) == Doubles{1, 0, 0});
  CHECK(through_graph(DataType::float64, {-2, 0, 1}, [](S x) {
          return logical_or(0 < x, not_equal(prelu(x, 3), 0));
        }) == Doubles{1, 0, 1});
  const Doubles named = through_graph(DataType::float64, {0.5}, [](S x) {
    return exp(x) + 2 * log(x) + 3 * sqrt(x) + 4 * erf(x) + 5 * sin(x) + 6 * cos(x);
  });
  CHECK_THAT(named[0], WithinAbs(12.1283698287553, 1e-12));
}

TEST_CASE("an elementwise chain that changes type is one piece, and types its numbers") {
  sd::Graph g;
  const sd::Symbol x = g.input<sd::half>({8});
  g.output(where(x > 0.5, exp(x), not_a_number) * (x < 300).to<sd::half>());
  const auto pieces = pieces_of(g);
  REQUIRE(pieces.size() == 1);
  for (const double number : {0.5, not_a_number, 300.0})
    CHECK_THAT(pieces[0].description,
               ContainsSubstring("float(" + sd::detail::exact_literal(number)));
  std::set<std::string> compiled;
  test::compile_kernels({pieces[0].definition}, compiled);
}

TEST_CASE("an elementwise choice joins a product's piece, but not cuDNN's graph") {
  test::Random random;
  const sd::Graph g = masked_product(random);
  const auto pieces = pieces_of(g);
  REQUIRE(pieces.size() == 1);
  std::set<std::string> compiled;
  test::compile_kernels({pieces[0].definition}, compiled);
  CHECK(g.check(sd::GpuProfile::h100()).ok());
  const sd::Policy whole = sd::Policy().tuned().only_route("whole chain");
  CHECK_THAT(g.policy(whole).check(sd::GpuProfile::h100()).error,
             ContainsSubstring("cuDNN is not given every operation"));
}

TEST_CASE("every elementwise formula compiles") {
  std::set<std::string> compiled;
  const auto compile = [&](const sd::Graph& g) {
    CHECK(g.check(sd::GpuProfile::h100()).ok());
    for (const auto& piece : pieces_of(g)) test::compile_kernels({piece.definition}, compiled);
  };
  for (const DataType type :
       {DataType::float16, DataType::float64, DataType::uint8, DataType::int64}) {
    compile(operator_table(all_for(type, Operator::shift_right), type, 3));
    compile(function_table(type, 3));
    compile(relation_table(type, 3));
  }
  // A reduction that reads a double computes in it, and so hands the chain two types.
  sd::Graph g;
  g.output(remainder(g.apply(sd::softmax<float>(), g.input<float>({4, 8})),
                     g.input<double>({4, 8}).to<float>()));
  compile(g);

  const auto compile_forward = [&](const auto& builder) {
    test::compile_kernels(sd::detail::calls_of(builder.spec()), compiled);
  };
  for (const DataType type : {DataType::int8, DataType::int32})
    compile_forward(sd::arithmetic(type, Operator::power).left({4, 16}).right({16}));
  compile_forward(sd::relation<sd::bfloat16>(Relation::less).left({4, 16}).right({16}));
  compile_forward(sd::unary<sd::half, std::uint8_t>(Function::is_infinite).input({16}));
  compile_forward(
      sd::where<std::int64_t>().condition(sd::Layout({8, 8}).transposed()).left({8, 8}).right({8}));

  const auto compile_gradients = [&](const auto& builder) {
    for (const auto& call : sd::detail::calls_of(builder.training().spec())) {
      if (call.accumulates()) test::compile_kernels({call}, compiled);
    }
  };
  for (const Function function : all_for(DataType::float16, Function::atanh))
    compile_gradients(sd::unary<sd::half>(function).input({8}));
  for (const Operator kind : {Operator::remainder, Operator::fmod, Operator::prelu})
    compile_gradients(sd::arithmetic<float>(kind).left({4, 8}).right({8}));
  compile_gradients(sd::where<sd::half>().condition({4, 8}).left({4, 8}).right({4, 1}));
}

#undef CHECK_INVALID

}  // namespace elementwise_test
