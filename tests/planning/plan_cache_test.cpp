#include <cstdlib>
#include <future>
#include <gsl/util>
#include <safednn/detail/planner/build.hpp>
#include <set>

#include "io/files.hpp"
#include "ops/multi_head_attention/checks.hpp"

namespace plan_cache_test {

namespace fs = std::filesystem;
using sd::detail::CacheAccess;
using sd::detail::message;
using test::nhwc;
constexpr auto read_only = sd::PlanCache::Mode::read_only;

void add(const sd::PlanCache& cache, const std::string& key) {
  CacheAccess::put(cache, key, "value of " + key, /*replace=*/false);
}
bool has(const sd::PlanCache& cache, const std::string& key) {
  return CacheAccess::find(cache, key) == "value of " + key;
}

TEST_CASE("a cache's file and folder are made with the first entry, for their owner alone") {
  const test::TemporaryFolder folder;
  const sd::PlanCache cache(folder / "new/plans");
  CHECK_FALSE(fs::exists(folder / "new"));
  add(cache, "key");
  CHECK(test::is_private(folder / "new"));
  CHECK(test::is_private(cache.path()));
  CHECK(has(sd::PlanCache(cache.path(), read_only), "key"));
  CHECK(cache.problems().empty());
}

TEST_CASE("a file that is not a cache of this format is refused, and left as it is") {
  const test::TemporaryFolder folder;
  const fs::path path = folder / "notes.txt";
  CHECK_REFUSED(sd::PlanCache(files::write(path, "milk\n")), sd::FileError, "notes.txt",
                "not a plan cache", "Name another file");
  CHECK_REFUSED(sd::PlanCache(files::write(path, "safednn plan cache, format 12\n")), sd::FileError,
                "has format 12", "Update safednn");
  CHECK_REFUSED(sd::PlanCache(folder.path()), sd::FileError, "folder");
  CHECK_REFUSED(sd::PlanCache(""), sd::FileError, "the path is empty");
  CHECK_REFUSED(sd::PlanCache(folder / "missing", read_only), sd::FileError, "missing");

  const sd::PlanCache cache(folder / "later");
  files::write(cache.path(), "milk\n");
  add(cache, "key");
  CHECK(files::contents(cache.path()) == "milk\n");
  CHECK_THAT(cache.problems().at(0), ContainsSubstring("not a plan cache"));
}

TEST_CASE("a cache that cannot be written keeps its entries in memory, and says so") {
  const test::TemporaryFolder folder;
  const sd::PlanCache cache(files::write(folder / "file", "") / "plans");
  add(cache, "key");
  CHECK(has(cache, "key"));
  CHECK_FALSE(CacheAccess::is_on_disk(cache, "key"));
  CHECK_THAT(cache.problems().at(0), StartsWith("cannot write the plan cache"));
}

TEST_CASE("the environment names the file, or else the cache is in memory") {
  const test::TemporaryFolder folder;
  const auto restore = gsl::finally([] { test::set_environment("SAFEDNN_PLAN_CACHE", ""); });
  test::set_environment("SAFEDNN_PLAN_CACHE", folder / "plans");
  CHECK(sd::PlanCache::from_environment().path() == folder / "plans");
  CHECK(sd::PlanCache().path().empty());
  test::set_environment("SAFEDNN_PLAN_CACHE", "");
  CHECK(sd::PlanCache::from_environment().path().empty());
  CHECK_REFUSED(sd::PlanCache::from_environment(read_only), sd::InvalidArgument,
                "SAFEDNN_PLAN_CACHE is not set");
}

TEST_CASE("a cache in memory keeps to its size, and keeps what is in use") {
  const sd::PlanCache cache = sd::PlanCache::in_memory(80'000);
  add(cache, "in use");
  for (int i = 0; i < 5000; ++i) {
    add(cache, message(i));
    REQUIRE(has(cache, "in use"));
  }
  CHECK(has(cache, "4999"));
  CHECK(cache.statistics().entries < 200);
  for (int i = 0; i < 5000; ++i) add(cache, message(sd::detail::code_prefix, i));
  CHECK(has(cache, "4999"));
  CHECK_REFUSED(sd::PlanCache::in_memory(-1), sd::InvalidArgument, "-1 is negative");
}

TEST_CASE("threads lose nothing, whether they share a cache or only its file") {
  const test::TemporaryFolder folder;
  const sd::PlanCache shared(folder / "plans");
  std::vector<std::future<void>> threads;
  while (threads.size() < 8) {
    threads.push_back(std::async(std::launch::async, [&, me = threads.size()] {
      const sd::PlanCache cache = me % 2 == 0 ? shared : sd::PlanCache(shared.path());
      for (int i = 0; i < 100; ++i) add(cache, message(me, '.', i));
    }));
  }
  for (std::future<void>& thread : threads) thread.get();
  CHECK(sd::PlanCache(shared.path()).statistics().entries == 800);
}

template <class Builder>
std::string key_of(const Builder& builder, const sd::Policy& policy = {},
                   const std::string& machine = "a GPU") {
  const auto spec = builder.spec();
  return sd::detail::entry_key({"", spec, sd::detail::calls_of(spec), policy}, machine);
}

TEST_CASE("whatever a plan depends on is in its key") {
  const auto square = [](auto builder) { return builder.input({4, 4, 8, 8}).filter({4, 4, 3, 3}); };
  const auto conv = square(sd::convolution<float>());
  const sd::Shape heads{2, 2, 8, 8};
  const auto attention = sd::attention<float>().query(heads).key(heads).value(heads);
  const auto pooling = sd::average_pooling<float>().input(heads).window({3, 3}).padding(1);
  const sd::Policy policy;
  const std::vector<std::string> keys{
      key_of(conv),
      key_of(conv, policy, "another GPU"),
      key_of(square(sd::convolution<double>())),
      key_of(square(sd::transposed_convolution<float>())),
      key_of(conv.input(nhwc({4, 4, 8, 8}))),
      key_of(conv.filter(nhwc({4, 4, 3, 3}))),
      key_of(conv.output(nhwc({4, 4, 6, 6}))),
      key_of(conv.alignment(4)),
      key_of(conv.flip_filter()),
      key_of(conv.padding(1, 0)),
      key_of(conv.padding(0, 1)),
      key_of(conv.bias()),
      key_of(conv.residual()),
      key_of(conv.training()),
      key_of(conv.training().filter_gradient(nhwc({4, 4, 3, 3}))),
      key_of(conv.activation(sd::Activation::leaky_relu(0.1))),
      key_of(conv.activation(sd::Activation::leaky_relu(0.1000000001))),
      key_of(conv, policy.tuned()),
      key_of(conv, policy.tuning_budget(std::chrono::seconds(1))),
      key_of(conv, policy.deterministic()),
      key_of(conv, policy.allow_tf32()),
      key_of(conv, policy.allow_reduced_precision_sums()),
      key_of(conv, policy.workspace_limit(0)),
      key_of(conv, policy.pin_engine("eng1")),
      key_of(conv, policy.exclude_engine("eng1")),
      key_of(attention),
      key_of(attention.causal()),
      key_of(attention.scale(0.5)),
      key_of(attention.dropout(0.5).seed(1)),
      key_of(pooling),
      key_of(pooling.count_padding())};
  CHECK(std::set(keys.begin(), keys.end()).size() == keys.size());
}

sd::ConvolutionBuilder<sd::half> stem() {
  return sd::convolution<sd::half>()
      .input(nhwc({2, 3, 32, 32}))
      .filter(nhwc({16, 3, 5, 5}))
      .stride(2)
      .policy(sd::Policy().tuning_budget(std::chrono::milliseconds(500)).deterministic());
}

/// Builds and checks on a new context, which has compiled nothing.
template <class Builder>
sd::Report build_with(const sd::PlanCache& cache, const Builder& builder) {
  sd::Context gpu;
  gpu.use_cache(cache);
  test::Random random;
  const auto built = builder.build(gpu);
  test::check_against_reference(gpu, built, random);
  return built.explain();
}

template <class Builder>
void check_hit(const Builder& builder) {
  const test::TemporaryFolder folder;
  const sd::Report first = build_with(sd::PlanCache(folder / "plans"), builder);
  const std::string stored = files::contents(folder / "plans");
  for (const sd::PlanCache::Mode mode : {read_only, sd::PlanCache::Mode::read_write}) {
    const sd::Report again = build_with(sd::PlanCache(folder / "plans", mode), builder);
    INFO(first << again);
    CHECK(again.origin == sd::Origin::cache);
    CHECK(again.notes.empty());
    CHECK(sd::detail::recipe_text(again) == sd::detail::recipe_text(first));
    for (const sd::PlanReport& plan : again.plans) {
      for (const sd::StepReport& step : plan.steps) CHECK_FALSE(step.compiled);
    }
  }
  CHECK((files::contents(folder / "plans") == stored));
}

TEST_CASE("a hit repeats a convolution's or a pooling's choice, and compiles nothing",
          "[gpu][memcheck][tunes]") {
  REQUIRE_GPU();
  check_hit(stem().bias().activation(sd::Activation::relu()).training());
  check_hit(stem().policy(sd::Policy().only_route("matrix product")));
  check_hit(sd::max_pooling<float>().input({2, 3, 8, 8}).window({2, 2}).training());
}

TEST_CASE("a hit repeats an attention's choice, and compiles nothing", "[gpu]") {
  REQUIRE_GPU();
  const sd::Shape heads{2, 2, 64, 32};
  const auto fused = sd::attention<sd::half>().query(heads).key(heads).value(heads).training();
  check_hit(fused.causal());
  const auto layer = sd::multi_head_attention<float>().heads(2).query({2, 10, 16}).training();
  test::Random random;
  check_hit(layer.weights(test::random_weights<float>(layer.spec(), random)));

  const sd::PlanCache cache;  // Code for one scale must not serve another.
  for (const double scale : {0.1, 0.2}) build_with(cache, fused.scale(scale));
}

TEST_CASE("a read-only cache refuses a miss, and a damaged entry is a miss", "[gpu]") {
  REQUIRE_GPU();
  const test::TemporaryFolder folder;
  const fs::path path = folder / "plans";
  build_with(sd::PlanCache(path), stem());
  CHECK_REFUSED(build_with(sd::PlanCache(path, read_only), stem().padding(1)), sd::Unsupported,
                "read-only", "has no plan for", "writable cache");

  std::string bytes = files::contents(path);
  bytes.at(bytes.rfind("plan on ")) = 'P';
  files::write(path, bytes);
  CHECK_REFUSED(build_with(sd::PlanCache(path, read_only), stem()), sd::Unsupported, "1 damaged");
  const sd::Report report = build_with(sd::PlanCache(path), stem());
  CHECK(report.origin == sd::Origin::tuning);
  CHECK_THAT(report.notes.at(0), ContainsSubstring("1 damaged"));
  CHECK(build_with(sd::PlanCache(path), stem()).origin == sd::Origin::cache);
}

TEST_CASE("a whole entry that cannot be followed is kept, and gets another behind it", "[gpu]") {
  REQUIRE_GPU();
  const sd::PlanCache cache;
  const std::string key = key_of(stem(), {}, sd::Context().state()->machine);
  for (const char* recipe : {"no such route|0;", "direct|0|eng1;", ""}) {
    CacheAccess::put(cache, key, recipe, /*replace=*/true);
    CHECK_THAT(build_with(cache, stem().policy({})).notes.at(0),
               ContainsSubstring("could not be used"));
    CHECK(build_with(cache, stem().policy({})).origin == sd::Origin::cache);
    CHECK(CacheAccess::find(cache, key) == recipe);
  }
}

TEST_CASE("explain says when a deterministic choice will not outlast the process", "[gpu]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  CHECK_THAT(stem().check(gpu).to_string(), ContainsSubstring("only within this process"));
  CHECK(build_with(sd::PlanCache(), stem()).notes.size() == 1);
  CHECK(stem().policy(sd::Policy().deterministic()).check(gpu).notes.empty());
}

TEST_CASE("two threads that tune one convolution into one cache get the serial bits", "[gpu]") {
  REQUIRE_GPU();
  test::Random random;
  const auto x = random.tensor<sd::half>(stem().spec().input().shape());
  const auto w = random.tensor<sd::half>(stem().spec().filter().shape());
  const sd::PlanCache cache;
  const auto convolve = [&] {
    sd::Context gpu;
    gpu.use_cache(cache);
    const auto conv = stem().build(gpu);
    const sd::ConvolutionSpec& spec = conv.spec();
    return gpu.download(conv(gpu.upload(x, spec.input()), gpu.upload(w, spec.filter())));
  };
  auto one = std::async(std::launch::async, convolve);
  auto other = std::async(std::launch::async, convolve);
  const std::array results{one.get(), other.get()};
  const sd::HostTensor<sd::half> serial = convolve();
  test::check_matches(serial, sd::reference::forward(stem().spec(), x, w).as<double>());
  for (const auto& result : results) CHECK(sd::compare(result, serial, 0).ok());
}

}  // namespace plan_cache_test
