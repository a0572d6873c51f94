// The input is a plan cache's file. No mutation keeps a checksum right, so the input also serves
// as a key and as a value, and goes straight to the parsers of values.

#include <algorithm>
#include <optional>
#include <safednn/detail/io/cache_access.hpp>

#include "harness.hpp"
#include "safednn/detail/planner/recipe.hpp"
#include "safednn/io/plan_cache.hpp"
#include "safednn/specs/engine_id.hpp"

namespace fuzz {
namespace {

namespace sd = safednn;
using sd::detail::CacheAccess;
using sd::detail::EngineId;
using sd::detail::EntryFile;
using sd::detail::Recipe;
using sd::detail::starts_with;

/// The rule of docs/cache-format.md, apart from the code that applies it.
bool is_cache(std::string_view bytes) {
  const std::string header = "safednn plan cache, format 1";
  sd::detail::take_prefix(bytes, sd::detail::byte_order_mark);
  return starts_with(header, bytes) || bytes.substr(0, bytes.find_first_of("\r\n")) == header;
}

std::optional<sd::PlanCache> open(const MemoryFile& file, sd::PlanCache::Mode mode) {
  try {
    return sd::PlanCache(file.path(), mode);
  } catch (const sd::FileError&) {
    return std::nullopt;
  }
}

void use_as_file(const std::string& bytes) {
  const MemoryFile file;
  const sd::PlanCache early(file.path());
  file.append(bytes);
  const auto reader = open(file, sd::PlanCache::Mode::read_only);
  expect(reader.has_value() == is_cache(bytes), "a cache opens, and nothing else does");

  const std::string key = bytes.substr(bytes.size() / 2);
  CacheAccess::put(early, key, bytes, /*replace=*/true);
  expect(CacheAccess::find(early, key) == bytes, "an entry is found by its writer");
  if (!reader) {
    expect(file.contents() == bytes, "a foreign file is never changed");
    expect(!early.problems().empty(), "a foreign file is reported");
    return;
  }
  expect(starts_with(file.contents(), bytes), "a cache is only appended to");
  expect(CacheAccess::find(*reader, key) == bytes, "an entry is found by an earlier reader");
  expect(CacheAccess::find(sd::PlanCache(file.path()), key) == bytes,
         "an entry is found by a later reader");
}

void read_as_it_grows(std::string_view bytes) {
  if (!is_cache(bytes)) return;
  const MemoryFile file;
  EntryFile follower(file.path());
  const std::size_t piece = bytes.size() / 3 + 1;
  for (std::size_t at = 0; at < bytes.size(); at += piece) {
    file.append(bytes.substr(at, piece));
    if (is_cache(bytes.substr(0, at + piece))) follower.refresh();
  }
  EntryFile whole(file.path());
  whole.refresh();
  expect(follower.size() == whole.size() && follower.damaged() == whole.damaged(),
         "a file that is read as it grows holds what it does when read whole");
}

void parse_engine(std::string_view text) {
  const auto id = EngineId::parse(text);
  if (!id) return;
  const auto again = EngineId::parse(sd::detail::message(*id));
  expect(again && again->index == id->index && again->knobs == id->knobs,
         "an engine comes back from its text");
}

std::string text_of(const Recipe& recipe) {
  sd::Report report;
  sd::PlanReport& plan = report.plans.emplace_back();
  plan.route = recipe.route;
  plan.microseconds = recipe.microseconds;
  for (const std::string& engine : recipe.engines) plan.steps.emplace_back().id = engine;
  return sd::detail::recipe_text(report);
}

void parse_recipes(std::string_view text) {
  while (!text.empty()) {
    Recipe recipe = sd::detail::take_recipe(text);
    std::vector<std::string>& engines = recipe.engines;
    std::for_each(engines.begin(), engines.end(), parse_engine);
    engines.erase(std::remove(engines.begin(), engines.end(), ""), engines.end());

    const std::string written = text_of(recipe);
    std::string_view rest = written;
    const Recipe again = sd::detail::take_recipe(rest);
    expect(rest.empty() && again.route == recipe.route && again.engines == engines,
           "a recipe comes back from its text");
  }
}

}  // namespace

void test_input(std::string_view bytes) {
  use_as_file(std::string(bytes));
  read_as_it_grows(bytes);
  parse_recipes(bytes);
}

}  // namespace fuzz
