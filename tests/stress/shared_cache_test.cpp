// What threads may share with no GPU. scripts/test --sanitize-threads runs it under TSan.

#include <safednn/detail/io/cache_access.hpp>

#include "io/files.hpp"
#include "safednn/ops/convolution.hpp"
#include "support/catch.hpp"
#include "support/threads.hpp"

namespace shared_cache_test {

namespace sd = safednn;
using sd::detail::CacheAccess;
using sd::detail::message;
using test::on_threads;
using test::thread_count;

constexpr std::size_t key_count = 100;

/// Uses the cache as building does, and returns the choice that it ends up with for each key.
std::vector<std::string> build_all(const sd::PlanCache& cache, std::size_t me) {
  std::vector<std::string> choices;
  for (std::size_t i = 0; i < key_count; ++i) {
    const std::string key = message(i % 2 == 0 ? sd::detail::code_prefix : "plan on ", i);
    const std::string mine = message(key, " by thread ", me);
    const auto found = CacheAccess::find(cache, key);
    CacheAccess::count(cache, found.has_value());
    choices.push_back(found ? *found : CacheAccess::put(cache, key, mine, false).value_or(mine));
    static_cast<void>(CacheAccess::contains(cache, key));
    static_cast<void>(CacheAccess::is_on_disk(cache, key));
    static_cast<void>(cache.statistics());
    static_cast<void>(cache.problems());
  }
  return choices;
}

void check_agreement(const sd::PlanCache& cache) {
  const auto choices = on_threads(
      [&](std::size_t me) { return build_all(me % 2 == 0 ? cache : sd::PlanCache(cache), me); });
  for (const auto& theirs : choices) CHECK(theirs == choices.front());
  const sd::PlanCache::Statistics statistics = cache.statistics();
  CHECK(statistics.entries == key_count);
  CHECK(statistics.hits + statistics.misses == thread_count * key_count);
}

TEST_CASE("threads that share a cache all take the first choice", "[threads]") {
  const test::TemporaryFolder folder;
  SECTION("in memory") { check_agreement(sd::PlanCache()); }
  SECTION("in a file") { check_agreement(sd::PlanCache(folder / "plans")); }
  SECTION("in a file that cannot be written") {
    const sd::PlanCache cache(files::write(folder / "file", "") / "plans");
    check_agreement(cache);
    CHECK(cache.problems().size() == 1);
  }
}

TEST_CASE("threads that crowd a cache never get another key's entry", "[threads]") {
  const sd::PlanCache cache = sd::PlanCache::in_memory(8000);
  for (const auto& choices : on_threads([&](std::size_t me) { return build_all(cache, me); })) {
    for (std::size_t i = 0; i < key_count; ++i)
      CHECK_THAT(choices[i], ContainsSubstring(message(" on ", i, " by ")));
  }
  CHECK(cache.statistics().entries < key_count);
}

TEST_CASE("threads that share a builder and a profile plan as one thread does", "[threads]") {
  const sd::GpuProfile profile = sd::GpuProfile::h100();
  const auto builder = sd::convolution<float>().input({2, 8, 16, 16}).filter({8, 8, 3, 3});
  const auto plan = [&](std::size_t me) { return builder.padding(me % 3).check(profile); };
  const std::vector<sd::Report> reports = on_threads(plan);
  for (std::size_t me = 0; me < thread_count; ++me) {
    CHECK(reports[me].error.empty());
    CHECK(reports[me].to_string() == plan(me).to_string());
  }
}

}  // namespace shared_cache_test
