// Planning with whichever cuDNN is loaded. scripts/test-versions runs this with several, and picks
// the hidden test cases that suit each.

#include <safednn/detail/planner/request.hpp>
#include <safednn/detail/planner/single_step.hpp>

#include "support/operands.hpp"

namespace any_installation_test {

using namespace sd::detail;  // NOLINT(google-build-using-namespace)

/// Calls `visit(builder)` with each kind of problem that has a route through cuDNN, but for
/// recurrent networks.
template <class Visit>
void for_each_problem(sd::DataType type, const Visit& visit) {
  const auto relu = sd::Activation::relu();
  const sd::Shape rows{8, 128, 256}, heads{2, 8, 512, 64};
  for (const bool last : {false, true}) {
    const auto laid = [&](const sd::Shape& shape) {
      return last ? test::nhwc(shape) : sd::Layout(shape);
    };
    const sd::Layout image = laid({8, 64, 28, 28});
    const auto convolution = sd::convolution(type).input(image).training();
    visit(convolution.filter(laid({64, 64, 3, 3})).padding(1).bias().activation(relu));
    visit(convolution.filter(laid({128, 64, 1, 1})));
    visit(convolution.filter(laid({64, 1, 7, 7})).groups(64).padding(3));
    visit(convolution.filter(laid({64, 16, 3, 3})).groups(4).dilation(2));
    visit(convolution.input(laid({8, 3, 224, 224})).filter(laid({64, 3, 7, 7})).stride(2));
    visit(convolution.input(laid({2, 16, 8, 16, 16})).filter(laid({16, 16, 3, 3, 3})));
    visit(sd::transposed_convolution(type).input(image).filter(laid({64, 32, 4, 4})).stride(2));
    visit(sd::max_pooling(type).input(image).window({3, 3}).stride(2).training());
    visit(sd::average_pooling(type).input(image).window({2, 2}).training());
    visit(sd::batch_norm(type).input(image));
    visit(sd::batch_norm(type).input(image).training());
  }
  visit(sd::activation(type, relu).input(rows).training());
  visit(sd::arithmetic(type, sd::Operator::add).left(rows).right(rows).training());
  visit(sd::reduction(type, sd::Reducer::sum).input(rows).axes({1}).training());
  visit(sd::softmax(type).input(rows).axis(2).training());
  visit(sd::layer_norm(type).input(rows).training());
  visit(sd::dropout(type).input(rows).probability(0.1).seed(1));
  visit(sd::linear(type).input(rows).weight({512, 256}).bias().activation(relu).training());
  const auto attention = sd::attention(type).query(heads).key(heads).value(heads).training();
  visit(attention.causal());
  visit(attention.key_lengths().dropout(0.125).seed(1));
  visit(sd::multi_head_attention(type).heads(4).query(rows).weights(sd::init::xavier(1)));
}

const auto convolution = [] {
  return sd::convolution<float>().input({8, 64, 28, 28}).filter({64, 64, 3, 3}).padding(1);
};
const auto lstm = [] {
  return sd::lstm<float>().input({2, 3, 8}).hidden_size(8).weights(sd::init::xavier(1));
};

TEST_CASE("every problem that cuDNN has a route for is planned, on each generation of GPU") {
  const std::string name = GENERATE("t4", "a100", "l4", "h100", "b200", "rtx5090");
  const sd::GpuProfile gpu = sd::GpuProfile::load(test::data_path("profiles/" + name + ".json"));
  const sd::DataType type = GENERATE(sd::DataType::float16, sd::DataType::float32);
  CAPTURE(name);
  for_each_problem(type, [&](const auto& builder) {
    const sd::Report report = builder.check(gpu);
    INFO(report);
    CHECK(report.ok());
  });

  sd::Graph g;
  const sd::Symbol x = g.input(type, test::nhwc({8, 64, 28, 28}));
  const sd::Symbol w = g.input(type, test::nhwc({64, 64, 3, 3}));
  const sd::Symbol y = g.apply(sd::convolution(type).padding(1), x, w);
  g.output(g.apply(sd::average_pooling(type).window({2, 2}),
                   g.apply(sd::activation(type, sd::Activation::tanh()), y)));
  CHECK(g.check(gpu).error.empty());
}

/// Goes as far as the tuner can without a GPU: it writes every route, and asks for each of cuDNN's
/// lists. Returns the names of the steps that would call cuDNN outside its graph API.
std::set<std::string> try_every_route(const sd::GpuProfile& gpu, const CallDefinition& call) {
  std::set<std::string> outside;
  Planner planner({nullptr, nullptr, &gpu}, sd::Policy().tuned().allow_tf32(), call);
  for (const RouteOption& option : call.routes()) {
    const std::optional<Draft> draft = planner.try_route(option);
    if (!draft) continue;
    for (std::size_t i = 0; i < draft->choices.size(); ++i) {
      static_cast<void>(planner.candidates(*draft->route->steps()[i], Source::slow_heuristics));
      const std::string name = draft->choices[i].candidate->name();
      if (starts_with(name, "cudnn")) outside.insert(name);
    }
  }
  return outside;
}

TEST_CASE("routes call cuDNN outside its graph API only if it has more than that") {
  const sd::GpuProfile gpu = sd::GpuProfile::h100();
  std::set<std::string> outside;
  for_each_problem(sd::DataType::float16, [&](const auto& builder) {
    for (const CallDefinition& call : calls_of(builder.spec()))
      outside.merge(try_every_route(gpu, call));
  });
  for (const CallDefinition& call : calls_of(lstm().spec()))
    outside.merge(try_every_route(gpu, call));
  const std::set<std::string> all{"cudnnActivationForward",
                                  "cudnnBatchNormalizationBackward",
                                  "cudnnBatchNormalizationForwardInference",
                                  "cudnnBatchNormalizationForwardTraining",
                                  "cudnnConvolutionBackwardBias",
                                  "cudnnMultiHeadAttnForward",
                                  "cudnnOpTensor",
                                  "cudnnPoolingForward",
                                  "cudnnRNNForward",
                                  "cudnnReduceTensor",
                                  "cudnnSoftmaxBackward",
                                  "cudnnSoftmaxForward"};
  CHECK(outside == (is_jit_only() ? std::set<std::string>() : all));
}

TEST_CASE("a JIT-only cuDNN keeps its flash attention, and names the fix for what it lacks",
          "[.jit-only]") {
  const sd::GpuProfile gpu = sd::GpuProfile::h100();
  const sd::Shape heads{2, 8, 512, 64};
  const auto attention = sd::attention<sd::half>().query(heads).key(heads).value(heads).training();
  const sd::Report report = attention.policy(sd::Policy().only_route("flash")).check(gpu);
  INFO(report);
  CHECK(report.ok());
  CHECK_THAT(report.gpu, EndsWith("(JIT only)"));

  CHECK_THAT(convolution().policy(sd::Policy().only_route("cuDNN")).check(gpu).error,
             ContainsSubstring("given no convolutions"));

  const char* const fix = is_configured_jit_only() ? "Unset CUDNN_LIB_CONFIG" : "nvidia-cudnn-cu";
  CHECK_THAT(
      lstm().check(gpu).error,
      ContainsSubstring("a recurrent network needs the full cuDNN") && ContainsSubstring(fix));
  CHECK_REFUSED(sd::TensorDescriptor<float>({1, 1, 3, 3}), sd::Unsupported, "full cuDNN", fix);
  CHECK_REFUSED(sd::FilterDescriptor<float>({1, 1, 3, 3}), sd::Unsupported, fix);
  CHECK_REFUSED(convolution().descriptor(), sd::Unsupported, fix);
  CHECK_REFUSED(sd::max_pooling<float>().input({1, 1, 4, 4}).window({2, 2}).descriptor(),
                sd::Unsupported, fix);
  CHECK_REFUSED(SeqData(sd::DataType::float32, {2, 3, 8}), sd::Unsupported, fix);
}

TEST_CASE("a full cuDNN without its heuristics is called broken", "[.no-heuristic]") {
  CHECK_THAT(convolution().check(sd::GpuProfile::h100()).error,
             ContainsSubstring("could not load its sub-library heuristic") &&
                 ContainsSubstring("Put one complete cuDNN first"));
}

TEST_CASE("a full cuDNN without one sub-library throws, and does not abort", "[.no-adv]") {
  CHECK_NOTHROW(convolution().descriptor());
  CHECK_REFUSED(SeqData(sd::DataType::float32, {2, 3, 8}), sd::CudnnError, "cudnn_adv",
                "Put one complete cuDNN first");
}

TEST_CASE("the headers, cuDNN, the runtime and NVRTC are of one release each", "[.same-versions]") {
  int runtime = 0, major = 0, minor = 0;
  REQUIRE(cudaRuntimeGetVersion(&runtime) == cudaSuccess);
  const SharedLibrary nvrtc(nvrtc_file(CUDART_VERSION / 1000));
  REQUIRE(nvrtc.find<decltype(nvrtcVersion)>("nvrtcVersion")(&major, &minor) == NVRTC_SUCCESS);
  CHECK(cudnnGetVersion() == CUDNN_VERSION);
  CHECK(runtime == CUDART_VERSION);
  CHECK(1000 * major + 10 * minor == CUDART_VERSION);
}

}  // namespace any_installation_test
