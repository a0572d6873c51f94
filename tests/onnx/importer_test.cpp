#include "onnx/models.hpp"
#include "support/comparison.hpp"
#include "support/operands.hpp"

namespace importer_test {

using Catch::Matchers::ContainsSubstring;
using test::ModelWriter;
using Name = std::string;
using Names = std::vector<std::string>;
using Whole = ModelWriter::Whole;

/// What each piece does, without its shape.
Names pieces_of(const sd::OnnxModel& model, const sd::Sizes& sizes = {}) {
  const sd::Report report = model.graph().at(sizes).check(sd::GpuProfile::h100());
  INFO(report);
  REQUIRE(report.ok());
  Names pieces;
  for (const sd::PlanReport& plan : report.plans) {
    const std::size_t start = plan.call.find('(') + 1;
    pieces.push_back(plan.call.substr(start, plan.call.find(" ->") - start));
  }
  return pieces;
}

/// `write` gets a function that it puts between the nodes of its pattern. Once that is nothing, and
/// once an operator that hides the pattern. Both must compute the same.
template <class Write>
Names pieces_of_pattern(const Write& write) {
  std::vector<sd::OnnxModel> models;
  for (const bool hides : {false, true}) {
    ModelWriter m;
    m.output(write(m, [&](const Name& x) { return hides ? m("Neg", {m("Neg", {x})}) : x; }));
    models.push_back(m.load());
  }
  test::Random random;
  std::vector<sd::HostTensor<double>> inputs;
  for (const sd::OnnxTensor& input : models[0].inputs()) {
    sd::Integers extents;
    for (const sd::Dimension& one : input.shape) extents.push_back(one.extent());
    const sd::Shape shape(extents);
    inputs.push_back(input.onnx_type == "bool"
                         ? random.integers<std::uint8_t>(shape, 0, 1).as<double>()
                         : random.values(shape, *input.type));
  }
  test::check_matches(sd::reference::forward(models[0].graph(), inputs)[0],
                      sd::reference::forward(models[1].graph(), inputs)[0], sd::DataType::float32);
  return pieces_of(models[0]);
}

TEST_CASE("activations are recognised however their products are grouped") {
  const auto gelu = [](int form, double root = std::sqrt(2)) {
    return pieces_of_pattern([&](ModelWriter& m, const auto& hide) {
      const Name x = m.input("x", {4, 8}), half = m.number(0.5);
      const Name gate = m("Add", {hide(m("Erf", {m("Div", {x, m.number(root)})})), m.number(1)});
      return form == 0   ? m("Mul", {m("Mul", {x, gate}), half})
             : form == 1 ? m("Mul", {x, m("Mul", {half, gate})})
                         : m("Mul", {gate, m("Div", {x, m.number(2)})});
    });
  };
  for (const int form : {0, 1, 2}) CHECK(gelu(form) == Names{"gelu"});
  CHECK(gelu(0, 1.4) != Names{"gelu"});

  CHECK(pieces_of_pattern([](ModelWriter& m, const auto& hide) {
          const Name x = m.input("x", {4, 8});
          const Name cubic =
              m("Add", {x, m("Mul", {m("Pow", {x, m.number(3)}), m.number(0.044715)})});
          const Name curve = hide(m("Tanh", {m("Mul", {cubic, m.number(0.7978845608)})}));
          return m("Mul", {m("Mul", {x, m.number(0.5)}), m("Add", {curve, m.number(1)})});
        }) == Names{"gelu_tanh"});
  CHECK(pieces_of_pattern([](ModelWriter& m, const auto& hide) {
          const Name x = m.input("x", {4, 8});
          return m("Mul", {hide(m("Sigmoid", {x})), x});
        }) == Names{"swish"});
}

TEST_CASE("norms are recognised with their parameters, on any axis") {
  const std::int64_t axis = GENERATE(-1, 1);
  const bool centres = GENERATE(true, false);
  const sd::Shape row = axis == 1 ? sd::Shape{6, 1} : sd::Shape{8};
  const Names pieces = pieces_of_pattern([&](ModelWriter& m, const auto& hide) {
    const auto mean = [&](const Name& x) { return m("ReduceMean", {x}, {{"axes", Whole{axis}}}); };
    const Name x = m.input("x", {2, 6, 8}), d = centres ? m("Sub", {x, mean(x)}) : x;
    const Name root =
        hide(m("Sqrt", {m("Add", {mean(m("Pow", {d, m.number(2)})), m.number(0.01)})}));
    if (!centres) return m("Mul", {m.weights(row), m("Mul", {x, m("Reciprocal", {root})})});
    return m("Add", {m("Mul", {m("Div", {d, root}), m.weights(row)}), m.weights(row)});
  });
  CHECK(pieces.at(0) == (centres ? "layer_norm" : "rms_norm"));
  CHECK(pieces.size() == (axis == 1 ? 2U : 1U));
}

TEST_CASE("attention is recognised with its masks, and its projections are merged") {
  const int form = GENERATE(0, 1, 2, 3);
  const Names pieces = pieces_of_pattern([&](ModelWriter& m, const auto& hide) {
    const Name x = m.input("x", {2, 5, 16});
    const auto heads = [&](bool has_bias, const Whole& order) {
      const Name sums = m("MatMul", {x, m.weights({16, 16})});
      const Name y = hide(has_bias ? m("Add", {m.weights({16}), sums}) : sums);
      return m("Transpose", {m("Reshape", {y, m.list({0, 0, 2, 8})})}, {{"perm", order}});
    };
    const Name q = heads(true, {0, 2, 1, 3}), k = heads(false, {0, 2, 3, 1}),
               v = heads(true, {0, 2, 1, 3});
    Name scores = m("Div", {m("MatMul", {m("Mul", {q, m.number(0.5)}), k}), m.number(3)});
    if (form == 1)
      scores = m("Mul", {m("Add", {m.input("bias", {2, 1, 1, 5}), scores}), m.number(0.7)});
    for (int i = 2; i <= form; ++i) {
      const Name hidden = m.input("hidden" + std::to_string(i), {2, 1, 5, 5}, ModelWriter::boolean);
      scores = m("Where", {hidden, m.number(-3e38), scores});
    }
    const Name weights = m("Softmax", {hide(scores)});
    return m("MatMul", {m("Where", {m("IsNaN", {weights}), m.number(0), weights}), v});
  });
  CHECK(std::count(pieces.begin(), pieces.end(), "linear + add") == 1);
  CHECK(std::count(pieces.begin(), pieces.end(), "attention") == 1);
  CHECK(pieces.size() == (form == 0 ? 3U : 4U));
}

TEST_CASE("shape arithmetic leaves nothing for the GPU") {
  ModelWriter m;
  const Name x = m.input("x", {"batch", "tokens", 6});
  const Name rows = m("ReduceProd", {m("Slice", {m("Shape", {x}), m.list({0}), m.list({-1})})});
  m.output(m("Relu", {m("Reshape", {x, m("Concat", {m("Mul", {rows, m.list({2})}), m.list({-1})},
                                         {{"axis", Whole{0}}})})}));
  CHECK(pieces_of(m.load(), {{"batch", 3}, {"tokens", 5}}) == Names{"relu"});
  CHECK(sd::reference::forward(m.load().graph(), {sd::HostTensor<double>({2, 7, 6})})[0].shape() ==
        sd::Shape{28, 3});
}

/// Each output would be infinite or NaN if all of it were computed in half.
sd::OnnxModel overflowing_model() {
  ModelWriter m;
  const Name x =
      m("MatMul", {m.input("x", {1, 8}),
                   m.constant(sd::HostTensor<float>({8, 8}, std::vector<float>(64, 50)))});
  const auto summed = [&](const Name& y) { return m("ReduceSum", {y}); };
  m.output(summed(m("Mul", {x, x})));
  m.output(m("MatMul", {m("Exp", {m("Div", {x, m.number(20)})}), m.weights({8, 2})}));
  const Name halved = m("Div", {m("Exp", {m("Div", {x, m.number(20)})}), m.number(2)});
  m.output(m("MatMul", {halved, m.weights({8, 2})}));
  m.output(m("Log", {m("Add", {m("Sub", {x, x}), m.constant(test::filled<float>({8}, 1e-10))})}));
  m.output(m("MatMul", {x, m.constant(sd::HostTensor<float>({8, 1}, std::vector<float>(8, 1e5)))}));
  m.output(summed(m("Reciprocal", {m("Add", {m("Sub", {x, x}), m.number(1e-12)})})));
  return m.load();
}

TEST_CASE("in half, what would overflow stays in float", "[gpu]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  const sd::HostTensor<double> ones({1, 8}, std::vector<double>(8, 1));
  const auto expected = sd::reference::forward(overflowing_model().graph(), {ones});
  const sd::Tensor<float> x = gpu.upload(ones.as<float>());
  const auto outputs =
      overflowing_model().precision(sd::DataType::float16).graph().build(gpu).outputs_for({x});
  for (std::size_t i = 0; i < expected.size(); ++i)
    test::check_matches(gpu.download<float>(outputs.at(i)), expected[i], sd::DataType::float16);
}

TEST_CASE("a model computes in its precision, except where in_float() says otherwise") {
  ModelWriter m;
  m.output(m("MatMul", {m("Relu", {m.input("x", {4, 8})}), m.weights({8, 8})}));
  const sd::OnnxModel model = m.load().precision(sd::DataType::bfloat16);
  CHECK(pieces_of(model) == Names{"relu + conversion", "linear", "conversion"});
  CHECK_THAT(model.graph().to_graphviz(), ContainsSubstring("linear\\nbfloat16"));
  CHECK(pieces_of(model.in_float("MatMul")) == Names{"relu", "linear"});
  CHECK_REFUSED(model.in_float("Gemm"), sd::InvalidArgument, "no node or operator \"Gemm\"");
  CHECK_REFUSED(model.precision(sd::DataType::int8), sd::InvalidArgument,
                "half, bfloat16 or float");
}

TEST_CASE("in_float() reaches into an attention, and on to the next product") {
  ModelWriter m;
  const Name x = m.input("x", {2, 8, 8});
  m.output(m("MatMul", {m("Softmax", {m("MatMul", {x, x})}), x}));
  const sd::OnnxModel model = m.load().precision(sd::DataType::float16);
  CHECK_THAT(model.graph().to_graphviz(), ContainsSubstring("attention\\nhalf"));
  CHECK_THAT(model.in_float("Softmax").graph().to_graphviz(),
             ContainsSubstring("attention\\nfloat") && !ContainsSubstring("half"));

  ModelWriter layers;
  const Name y = layers("Relu", {layers.input("x", {4, 8})});
  layers.output(layers("MatMul", {y, layers.weights({8, 8})}));
  CHECK(pieces_of(layers.load().precision(sd::DataType::float16).in_float("Relu")) ==
        Names{"relu", "linear"});
}

TEST_CASE("in half, a table of positions stays exact") {
  ModelWriter m;
  const Name table = m.constant(sd::HostTensor<float>({2}, {1, 3001}));
  m.output(m("Gather", {table, m.input("i", {1}, ModelWriter::int64)}));
  const sd::Graph graph = m.load().precision(sd::DataType::float16).graph();
  CHECK(sd::reference::forward(graph, {sd::HostTensor<double>({1}, {1})})[0].values()[0] == 3001);
}

TEST_CASE("the host joins the large weights of a recurrent layer") {
  ModelWriter m;
  const auto joined = [&] {
    const Name gate = m.weights({1, 160, 160});
    return m("Concat", {gate, gate, gate, gate}, {{"axis", Whole{1}}});
  };
  m.output(m("LSTM", {m.input("x", {3, 1, 160}), joined(), joined()}));
  const sd::Graph graph = m.load().graph();
  CHECK(sd::reference::forward(graph, {sd::HostTensor<double>({3, 1, 160})})[0].shape() ==
        sd::Shape{3, 1, 1, 160});
}

/// `x[mask] = value`, as PyTorch writes it.
sd::OnnxModel masked_assignment(const std::vector<sd::Dimension>& mask_shape,
                                const sd::HostTensor<float>& value,
                                const std::string& reduction = "none") {
  ModelWriter m;
  const Name x = m.input("x", {2, 3}), mask = m.input("mask", mask_shape, ModelWriter::boolean);
  const Name places = m("Transpose", {m("NonZero", {mask})}, {{"perm", Whole{1, 0}}});
  const Name count = m("Shape", {places}, {{"end", Whole{1}}});
  const bool fills_rows = mask_shape.size() == 1;
  const Name all = fills_rows ? m("Concat", {count, m.list({3})}, {{"axis", Whole{0}}}) : count;
  Name updates = m("Expand", {m.constant(value), all});
  if (!fills_rows) updates = m("Reshape", {updates, m.list({-1})});
  m.output(m("ScatterND", {x, places, updates}, {{"reduction", reduction}}));
  return m.load();
}

TEST_CASE("a number that is assigned through a mask needs no shape that depends on data") {
  using Values = sd::HostTensor<double>;
  const sd::HostTensor<float> nine({}, {9});
  const auto result = [](const sd::OnnxModel& model, const Values& mask) {
    return sd::reference::forward(model.graph(), {Values({2, 3}, {1, 2, 3, 4, 5, 6}), mask})[0];
  };
  CHECK(result(masked_assignment({2, 3}, nine), Values({2, 3}, {0, 1, 0, 1, 0, 0})).values() ==
        std::vector<double>{1, 9, 3, 9, 5, 6});
  CHECK(result(masked_assignment({2}, nine), Values({2}, {0, 1})).values() ==
        std::vector<double>{1, 2, 3, 9, 9, 9});
  CHECK(pieces_of(masked_assignment({2, 3}, nine)).size() == 1);

  CHECK_REFUSED(masked_assignment({2}, {{3}, {7, 8, 9}}).graph(), sd::Unsupported, "(NonZero)");
  CHECK_REFUSED(masked_assignment({2, 3}, nine, "add").graph(), sd::Unsupported, "(NonZero)");
  CHECK_REFUSED(masked_assignment({1, 3}, nine).graph(), sd::Unsupported, "[1,3] does not cover");
  CHECK_REFUSED(masked_assignment({}, nine).graph(), sd::Unsupported, "(ScatterND)", "not cover");
}

TEST_CASE("columns that are not an image's blocks are refused") {
  const auto folded = [](const sd::Dimension& columns, const Whole& strides) {
    ModelWriter m;
    m.output(m("Col2Im", {m.input("x", {1, 8, columns}), m.list({4, 4}), m.list({2, 2})},
               {{"strides", strides}}));
    return m.load().graph();
  };
  CHECK(sd::reference::forward(folded(4, {2, 2}), {sd::HostTensor<double>({1, 8, 4})})[0].shape() ==
        sd::Shape{1, 2, 4, 4});
  CHECK_REFUSED(folded(9, {2, 2}), sd::InvalidArgument, "(Col2Im)", "[1,8,9]", "image of 4x4");
  CHECK_REFUSED(folded(4, {0, 2}), sd::InvalidArgument, "(Col2Im)");
}

TEST_CASE("the padding of a folded image takes no memory") {
  constexpr std::int64_t far = 1 << 20;
  ModelWriter m;
  m.output(m("Col2Im", {m.input("x", {1, 1, 9}), m.list({1, 1}), m.list({1, 1})},
             {{"strides", Whole{far, far}}, {"pads", Whole{far, far, far, far}}}));
  const sd::HostTensor<double> x({1, 1, 9}, {1, 2, 3, 4, 5, 6, 7, 8, 9});
  CHECK(sd::reference::forward(m.load().graph(), {x})[0].values()[0] == 5);
}

TEST_CASE("all that stands in a model's way is listed at once, by node") {
  ModelWriter m;
  const Name x = m.input("x", {4, 8}), shape = m.input("shape", {2}, ModelWriter::int64);
  m("Unneeded", {x});
  m.output(m("Det", {m("Reshape", {x, shape})}));
  m.output(m("NonZero", {m("Pad", {x, m.list({0, 1, 0, 1})}, {{"mode", "sideways"}})}));
  m.output(m("Cast", {m("Relu", {x}, {{"leak", 0.5F}})}, {{"to", Whole{8}}}));
  CHECK_REFUSED(m.load(9).graph(), sd::Unsupported, "has opset 9",
                "\"v1\" (Reshape): its input 1 depends on \"shape\"", "fixed()", "\"v2\" (Det)",
                "(Pad): \"mode\" = \"sideways\"", "depend on data", "(NonZero)", "(Relu): \"leak\"",
                "(Cast): string");
  CHECK_THROWS_WITH(m.load().graph(), !ContainsSubstring("Unneeded"));
}

TEST_CASE("an input that decides a shape is fixed at load") {
  ModelWriter m;
  m.output(m("Reshape",
             {m.input("x", {"n", 8}), m("Abs", {m.input("shape", {2}, ModelWriter::int64)})}));
  const sd::OnnxModel model = m.load();
  CHECK(!model.inputs().at(0).must_be_fixed);
  CHECK(model.inputs().at(1).must_be_fixed);
  using Values = sd::HostTensor<float>;
  const sd::OnnxModel fixed = model.fixed("shape", Values({2}, {2, -16}));
  CHECK(fixed.inputs().size() == 1);
  CHECK(sd::reference::forward(fixed.graph(), {sd::HostTensor<double>({4, 8})})[0].shape() ==
        sd::Shape{2, 16});
  CHECK_REFUSED(fixed.graph().at({{"n", 5}}), sd::InvalidArgument,
                "at n = 5: node \"v1\" (Reshape)", "[5,8]");
  CHECK_REFUSED(model.fixed("shpae", Values({2})), sd::InvalidArgument, "no input \"shpae\"",
                "\"x\", \"shape\"");
  CHECK_REFUSED(model.fixed("shape", Values({3})), sd::InvalidArgument, "shape: int64[2]", "[3]");
  CHECK_REFUSED(model.fixed("shape", Values({2}, {0.5, 1})), sd::InvalidArgument, "0.5");
}

}  // namespace importer_test
