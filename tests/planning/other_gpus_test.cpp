// Planning for GPUs that the tests have never run on. Their profiles are an H100's, with each
// card's compute capability, SMs and memories.

#include <fstream>
#include <safednn/detail/planner/planner.hpp>

#include "support/operands.hpp"

namespace other_gpus_test {

using sd::DataType;
using test::nhwc;

template <class Check>
void for_each_convolution(DataType type, Check check) {
  struct Layer {
    sd::Shape x, w;
    int stride = 1, groups = 1, dilation = 1;
  };
  for (const Layer& one : std::vector<Layer>{{{32, 3, 224, 224}, {64, 3, 7, 7}, 2},
                                             {{32, 64, 56, 56}, {64, 64, 3, 3}},
                                             {{1, 256, 19, 19}, {256, 256, 3, 3}},
                                             {{32, 256, 56, 56}, {512, 256, 1, 1}, 2},
                                             {{32, 1024, 14, 14}, {256, 1024, 1, 1}},
                                             {{8, 128, 28, 28}, {128, 4, 3, 3}, 1, 32},
                                             {{8, 256, 28, 28}, {256, 32, 3, 3}, 2, 8},
                                             {{32, 96, 56, 56}, {96, 1, 7, 7}, 1, 96},
                                             {{4, 50, 65, 65}, {21, 50, 3, 3}, 1, 1, 6},
                                             {{8, 80, 3000}, {384, 80, 3}},
                                             {{2, 32, 32, 64, 64}, {64, 32, 3, 3, 3}, 2}}) {
    const auto layer = sd::convolution(type)
                           .stride(one.stride)
                           .groups(one.groups)
                           .dilation(one.dilation)
                           .padding(one.w[2] / 2);
    check(layer.input(one.x).filter(one.w).training());
    check(layer.input(nhwc(one.x)).filter(nhwc(one.w)).training());
    check(layer.input(nhwc(one.x))
              .filter(nhwc(one.w))
              .bias()
              .residual()
              .activation(sd::Activation::swish()));
  }
  check(sd::transposed_convolution(type)
            .input(nhwc({8, 128, 32, 32}))
            .filter({128, 64, 4, 4})
            .stride(2)
            .padding(1)
            .training());
}

template <class Check>
void for_each_other_problem(DataType type, Check check) {
  for (const int rows : {1, 40, 8192})
    check(sd::linear(type).input({rows, 768}).weight({50257, 768}).bias().training());
  check(sd::linear(type)
            .input({4096, 768})
            .weight({3072, 768})
            .bias()
            .activation(sd::Activation::gelu()));
  check(sd::matmul(type).left({96, 197, 64}).right({96, 64, 197}).training());
  for (const int head : {40, 64, 128, 256}) {
    const sd::Shape q{4, 8, 1024, head}, cache{4, 2, 8192, head}, pool{999, 2, 16, head};
    const auto attention = sd::attention(type).query(q).key(q).value(q);
    const auto decoding = attention.query(q.with(2, 1)).key_lengths();
    check(attention.causal().training(head <= 128));
    check(attention.bias({1024, 1024}).key_lengths());
    check(decoding.key(cache).value(cache));
    if (head <= 128 || type != DataType::float32)
      check(decoding.key(pool).value(pool).pages({4, 200}));
  }
  check(sd::multi_head_attention(type).heads(12).query({8, 512, 768}).training());
  const sd::Layout images = nhwc({32, 64, 56, 56});
  check(sd::batch_norm(type).input(images).training());
  check(sd::max_pooling(type).input(images).window({3, 3}).stride(2).training());
  check(sd::layer_norm(type).input({8192, 768}).training());
  check(sd::softmax(type).input({8192, 1000}).training());
  check(sd::cross_entropy(type).input({8192, 50257}).labels({8192}).training());
  check(sd::embedding(type).indices({8192}).table({50257, 768}).training());
}

TEST_CASE("no usual problem falls to a last resort on another GPU") {
  const std::string gpu = GENERATE("t4", "a100", "rtx3090", "l4", "b200", "rtx5090");
  const DataType type = GENERATE(DataType::float16, DataType::bfloat16, DataType::float32);
  const sd::GpuProfile profile = sd::GpuProfile::load(test::data_path("profiles/" + gpu + ".json"));
  const auto check = [&](const auto& builder) {
    for (const sd::detail::CallDefinition& call : sd::detail::calls_of(builder.spec())) {
      if (call.accumulates()) continue;
      sd::detail::Planner planner({nullptr, nullptr, &profile}, {}, call);
      const sd::detail::Draft draft = planner.first();
      const std::string name = name_of(draft);
      INFO(gpu << ": " << call.name() << " of " << builder.spec() << " takes " << name);
      CHECK_FALSE(draft.option->last_resort);
      if (call.is_product()) CHECK_THAT(name, !ContainsSubstring("cuDNN eng0"));
      if (type == DataType::bfloat16 && gpu == "t4" && draft.option->name == "matrix product") {
        const auto& steps = draft.route->steps();
        CHECK(std::any_of(steps.begin(), steps.end(),
                          [](const auto& step) { return step->name == "widen"; }));
      }
    }
  };
  for_each_convolution(type, check);
  for_each_other_problem(type, check);
}

TEST_CASE("Turing copies a large bfloat16 matrix to float a part at a time") {
  const sd::Report report = sd::linear<sd::bfloat16>()
                                .input({16, 4096})
                                .weight({128256, 4096})
                                .check(sd::GpuProfile::load(test::data_path("profiles/t4.json")));
  INFO(report);
  CHECK(report.plans.at(0).workspace_bytes < 200'000'000);
}

TEST_CASE("a profile of a GPU before Turing is refused by name") {
  const test::TemporaryFolder folder;
  std::string json = sd::GpuProfile::h100().json();
  std::ofstream(folder / "volta.json") << json.replace(json.find(":900"), 4, ":700");
  CHECK_THAT(
      sd::softmax<float>().input({2, 8}).check(sd::GpuProfile::load(folder / "volta.json")).error,
      ContainsSubstring("compute capability 7.0"));
}

TEST_CASE("from Ampere on, a convolution and any activation are one kernel") {
  const std::string gpu = GENERATE("a100", "rtx3090", "l4", "b200", "rtx5090");
  sd::Graph g;
  const sd::Symbol x = g.input<sd::half>(nhwc({32, 256, 19, 19}));
  g.output(x * sigmoid(g.apply(sd::convolution<sd::half>().padding(1), x,
                               g.input<sd::half>(nhwc({256, 256, 3, 3})))));
  const sd::Report report =
      g.policy(sd::Policy().only_route("large tiles, no copy"))
          .check(sd::GpuProfile::load(test::data_path("profiles/" + gpu + ".json")));
  INFO(report);
  REQUIRE(report.plans.size() == 1);
  REQUIRE(report.plans[0].steps.size() == 1);
  CHECK_THAT(report.plans[0].steps[0].engine, ContainsSubstring("sm80_convolution"));
}

}  // namespace other_gpus_test
