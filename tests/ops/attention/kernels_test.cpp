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

}  // namespace attention_kernels_test
