// Every kernel of the library's, for every architecture.

#include <map>
#include <safednn/detail/kernels/difference.hpp>

#include "ops/every_operation.hpp"

namespace architectures_test {

using sd::DataType;
using sd::detail::KernelCall;

/// The first of each name. Those that multiply differ in their instructions, and so come in each
/// type.
class Kernels {
 public:
  explicit Kernels(int architecture) : architecture_(architecture) {}

  void add(const KernelCall& call, DataType type) {
    const std::string name = call.name().substr(0, call.name().rfind("_x"));
    const std::string source = call.source();
    const bool multiplies = source.find("#define TYPE") != std::string::npos;
    names.insert(name);
    sources.emplace(multiplies ? sd::detail::message(name, " in ", type) : name, source);
  }

  void add(const std::vector<sd::detail::CallDefinition>& calls, DataType type) {
    for (const KernelCall& call : test::kernels_of(calls, architecture_, sd::Policy().allow_tf32()))
      add(call, type);
  }

  template <class Builder>
  void operator()(const Builder& builder) {
    add(sd::detail::calls_of(builder.spec()), builder.spec().type());
  }

  std::set<std::string> names;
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
  add(attention.bias({16, 16}).query_lengths().key_lengths().dropout(0.5).seed(1));
  add(attention.mask({16, 16}));
  add(attention.sinks());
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
  add.add(whole_numbers_kernel(values, {-1, 2, 2, 0.5}, 1), type);
}

TEMPLATE_TEST_CASE_SIG("every kernel compiles for an architecture", "[architectures]",
                       ((int Architecture), Architecture), 75, 80, 86, 89, 90, 100, 120) {
  Kernels kernels(Architecture);
  for (const DataType type : {DataType::bfloat16, DataType::float16, DataType::float32})
    add_special_kernels(kernels, type);
  test::Random random;
  for (const DataType type : {DataType::bfloat16, DataType::float32}) {
    for (const test::Harness& one : test::every_operation(type, random))
      kernels.add(one.calls(), type);
  }
  std::cout << sd::detail::join(kernels.names, " ") << '\n';
  const sd::detail::Compiler compiler;
  for (const auto& [name, source] : kernels.sources) {
    INFO(name);
    CHECK_NOTHROW(compiler.compile(source, Architecture));
  }
}

}  // namespace architectures_test
