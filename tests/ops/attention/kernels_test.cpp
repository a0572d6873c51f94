#include <safednn/detail/jit/compiler.hpp>
#include <safednn/detail/planner/call_definition.hpp>
#include <safednn/ops/attention/score_kernels.hpp>
#include <safednn/ops/attention/short_kernel.hpp>

#include "support/kernels.hpp"
#include "support/operands.hpp"

namespace attention_kernels_test {

auto attention(sd::DataType type, std::int64_t keys, std::int64_t head_size) {
  const sd::Shape k{2, 2, keys, head_size};
  return sd::attention(type).query({2, 4, 8, head_size}).key(k).value(k).training();
}

TEST_CASE("the kernels of all attention routes compile, with every option and with none") {
  using sd::DataType;
  const auto everything =
      attention(DataType::float16, 2000, 20).bias({8, 2000}).query_lengths().key_lengths();
  std::set<std::string> compiled;
  for (const auto& builder :
       {everything.mask({2, 1, 1, 2000}).dropout(0.5).seed(1),
        attention(DataType::bfloat16, 16, 64).mask<float>({16}),
        attention(DataType::float32, 16, 12).mask({8, 16}).key_lengths().dropout(0.5).seed(1),
        attention(DataType::float16, 16, 256).key_lengths(),
        attention(DataType::float64, 8, 8).soft_cap(30).sinks().bias({8}).bias_gradient(),
        attention(DataType::bfloat16, 9000, 128)
            .query({1, 4, 8, 128})
            .query_offsets(2)
            .soft_cap(30)
            .alibi()
            .sinks()
            .diagonal(sd::Diagonal::bottom_right),
        attention(DataType::float16, 16, 64).training(false).pages({2, 4000}).key_lengths()})
    test::compile_kernels(sd::detail::calls_of(builder.spec()), compiled);

  const auto layer = sd::multi_head_attention<sd::half>().heads(2).query({2, 8, 32}).training();
  test::compile_kernels(sd::detail::calls_of(layer.query_lengths().key_lengths().spec()), compiled);
}

TEST_CASE("the decoding kernels compile for Ampere") {
  const auto spec = attention(sd::DataType::bfloat16, GENERATE(64, 9000), 64)
                        .training(false)
                        .key_lengths()
                        .spec();
  const auto routes = sd::detail::calls_of(spec).at(0).routes();
  sd::detail::Route route(sd::Policy(), {80, 108});
  std::find_if(routes.begin(), routes.end(), [](const auto& one) {
    return one.name == "split keys";
  })->write(route);
  for (const auto& step : route.steps()) {
    const sd::detail::KernelCall call = dynamic_cast<const sd::detail::KernelStep&>(*step).call();
    CHECK(call.block_shape().shared_bytes <= route.platform().shared_bytes());
    CHECK_THAT(sd::detail::Compiler().compile(call.source(), 80), StartsWith("\177ELF"));
  }
}

TEST_CASE("attention's tensor-core kernel compiles from Ampere on") {
  const auto [type, size] = GENERATE(
      table<sd::DataType, int>({{sd::DataType::float16, 72}, {sd::DataType::bfloat16, 8}}));
  const sd::detail::TensorRef x{0, type, {2, 2, 8, size}, 16};
  const sd::detail::AttentionPass pass{{}, attention(type, 8, size).spec().scores(), x, x, x, x};
  CHECK_THAT(sd::detail::Compiler().compile(short_attention_kernel(pass).source(), 80),
             StartsWith("\177ELF"));
}

}  // namespace attention_kernels_test
