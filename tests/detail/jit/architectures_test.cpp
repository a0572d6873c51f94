// Every kernel of the library's, for every architecture.

#include <map>
#include <safednn/detail/kernels/difference.hpp>
#include <safednn/detail/platform/file.hpp>
#include <safednn/ops/common/row_reduction_routes.hpp>

#include "ops/every_operation.hpp"

namespace architectures_test {

using sd::DataType;
using sd::detail::KernelCall;

/// All the device code in the library's headers.
std::set<std::string> device_code() {
  const std::string start = "R\"cuda(", end = ")cuda\"";
  std::set<std::string> all;
  for (const auto& file :
       std::filesystem::recursive_directory_iterator(test::data_path("../../include"))) {
    if (!file.is_regular_file()) continue;
    const std::string text = sd::detail::read_text_file(file.path(), 1 << 20);
    for (std::size_t at = text.find(start); at != std::string::npos; at = text.find(start, at)) {
      at += start.size();
      all.insert(text.substr(at, text.find(end, at) - at));
    }
  }
  return all;
}

/// Keeps a kernel if it has a new name or new code. Those that multiply differ in their
/// instructions, and so come in each type.
class Kernels {
 public:
  explicit Kernels(int architecture) : architecture_(architecture) {}

  void add(const KernelCall& call, DataType type) {
    const std::string source = call.source();
    std::string name = call.name();
    if (source.find("#define TYPE") != std::string::npos) name += sd::detail::message(" in ", type);
    for (auto code = unseen.begin(); code != unseen.end();) {
      const bool has_it = source.find(*code) != std::string::npos;
      if (has_it && sources.count(name) > 0) name += '\'';
      code = has_it ? unseen.erase(code) : std::next(code);
    }
    sources.emplace(name, source);
  }

  void add(const std::vector<sd::detail::CallDefinition>& calls, DataType type) {
    for (const KernelCall& call : test::kernels_of(calls, architecture_, sd::Policy().allow_tf32()))
      add(call, type);
  }

  template <class Builder>
  void operator()(const Builder& builder) {
    add(sd::detail::calls_of(builder.spec()), builder.spec().type());
  }

  std::set<std::string> unseen = device_code();
  std::map<std::string, std::string> sources;

 private:
  int architecture_;
};

/// Those that only larger problems have, or options.
void add_special_kernels(Kernels& add, DataType type) {
  const sd::Shape heads{2, 2, 16, 32}, cache{2, 2, 90000, 32};
  const auto attention = sd::attention(type).query(heads).key(heads).value(heads).training();
  add(attention);
  add(attention.training(false).key(cache).value(cache).key_lengths());
  add(attention.key(heads.with(2, 40000)).value(heads.with(2, 40000)));
  add(attention.bias({16, 16}).query_lengths().key_lengths().dropout(0.5).seed(1));
  add(attention.mask({16, 16}));
  add(attention.sinks());
  add(attention.key_lengths().dropout(0.5).seed(1));
  add(sd::sgd(type).parameter({99}).learning_rate(1));
  add(sd::convolution(type).input(test::nhwc({2, 64, 9, 9})).filter(test::nhwc({64, 64, 3, 3})));
  add(sd::convolution(type).input({2, 3, 19, 19}).filter({8, 3, 3, 3}).stride(2).training());
  add(sd::linear(type).input({2, 64}).weight({64, 64}));
  add(sd::dropout(type).input({99}).probability(0.5).seed(1));
  add(sd::cross_entropy(type).input({64, 9000}).labels({64}).training());
  add(sd::layer_norm(type).input({4096, 512}).training());
  add(sd::embedding(type).indices({50000}).table({9000, 64}).training());
  add(sd::top_k(type).input({2, 90000}).k(5000).axis(1));
  add(sd::cumulative_sum(type).input({1 << 22}).axis(0));
  add(sd::sampling(type).input({2, 90000}).top_k(5).seed(1));
  add(sd::max_pooling(type).input({2, 8, 64, 64}).window({9, 9}).stride(1).training());
  add(sd::depth_to_space(type).input(test::nhwc({2, 64, 9, 9})).block(2));
  const sd::detail::TensorRef values{0, type, {9}, 16}, figures{0, DataType::float32, {4}, 16};
  add.add(difference_kernel(values, values, figures), type);
  const sd::detail::TensorRef pixels{0, type, {900, 64}, 16},
      parts{0, DataType::float32, {3, 5, 64}, 16};
  auto moments = sd::detail::RowReduction(pixels.shape(), {1, 64})
                     .input("x", pixels)
                     .scaled_total("all", sd::detail::totals::moments);
  moments.result(figures.as({1, 64}), "all.mean");
  add.add(
      sd::detail::RowReductionKernel(sd::detail::RowReductionInParts::from_tally(moments, parts))
          .call(),
      type);
  add.add(whole_numbers_kernel(values, {-1, 2, 2, 0.5}, 1), type);
}

Kernels kernels_for(int architecture) {
  Kernels kernels(architecture);
  for (const DataType type : {DataType::bfloat16, DataType::float16, DataType::float32})
    add_special_kernels(kernels, type);
  test::Random random;
  for (const DataType type : {DataType::bfloat16, DataType::float32}) {
    for (const test::Harness& one : test::every_operation(type, random))
      kernels.add(one.calls(), type);
  }
  return kernels;
}

TEST_CASE("the kernels that are compiled for each architecture have all the device code") {
  const std::set<std::string> on_hopper = kernels_for(90).unseen;
  REQUIRE(on_hopper.size() < device_code().size() / 10);
  for (const std::string& code : kernels_for(80).unseen) {
    if (on_hopper.count(code) > 0)
      FAIL_CHECK("add a problem whose kernel has:" << code.substr(0, 200));
  }
}

TEMPLATE_TEST_CASE_SIG("every kernel compiles for an architecture", "[architectures]",
                       ((int Architecture), Architecture), 75, 80, 86, 89, 90, 100, 120) {
  const sd::detail::Compiler compiler;
  for (const auto& [name, source] : kernels_for(Architecture).sources) {
    INFO(name);
    CHECK_NOTHROW(compiler.compile(source, Architecture));
  }
}

}  // namespace architectures_test
