#include <sys/stat.h>
#include <unistd.h>

#include <gsl/util>
#include <safednn/detail/io/cache_access.hpp>

#include "io/files.hpp"
#include "safednn/io/plan_cache.hpp"

namespace cache_trust_test {

namespace fs = std::filesystem;
using safednn::FileError;
using safednn::PlanCache;
using safednn::detail::CacheAccess;
constexpr auto read_only = PlanCache::Mode::read_only;
constexpr auto read_write = PlanCache::Mode::read_write;
constexpr auto all_writers = PlanCache::Trust::all_writers;
constexpr uid_t stranger = 54321;

fs::path filled(const fs::path& path) {
  CacheAccess::put(PlanCache(path), "key", "code", /*replace=*/false);
  return path;
}

bool serves(const PlanCache& cache) { return CacheAccess::find(cache, "key") == "code"; }

TEST_CASE("a cache that others can write is refused, unless the caller vouches for it") {
  const test::TemporaryFolder folder;
  const fs::path path = filled(folder / "plans");
  for (const fs::perms shared : {fs::perms{0602}, fs::perms{0620}}) {
    fs::permissions(path, shared);
    for (const PlanCache::Mode mode : {read_write, read_only}) {
      CHECK_REFUSED(PlanCache(path, mode), FileError, "GPU code", "chmod go-w", "all_writers");
      CHECK(serves(PlanCache(path, mode, all_writers)));
    }
  }
  fs::permissions(path, fs::perms{0444});
  CHECK(serves(PlanCache(path, read_only)));
}

TEST_CASE("a cache is refused below a folder in which others can replace it") {
  const test::TemporaryFolder folder;
  const fs::path path = filled(folder / "open/private/plans");
  filled(folder / "safe");
  fs::create_symlink("open/private/../private/plans", folder / "link in");
  fs::create_symlink(folder / "safe", folder / "open/link out");
  fs::create_symlink("open/link out", folder / "link through");
  const auto ways = {path, folder / "link in", folder / "link through"};

  fs::permissions(folder / "open", fs::perms{0777});
  for (const fs::path& way : ways) CHECK_REFUSED(PlanCache(way), FileError, "folder", "/open\"");
  CHECK_REFUSED(PlanCache(folder / "open/new"), FileError, "every user can write the folder");
  CHECK(serves(PlanCache(folder / "safe")));

  fs::permissions(folder / "open", fs::perms{01777});
  for (const fs::path& way : ways) CHECK(serves(PlanCache(way)));
}

TEST_CASE("a cache that is opened to others while in use is no longer read or written") {
  const test::TemporaryFolder folder;
  const PlanCache cache(filled(folder / "plans"));
  const std::string stored = files::contents(cache.path());
  fs::permissions(cache.path(), fs::perms{0666});
  CHECK_FALSE(CacheAccess::find(cache, "key"));
  CacheAccess::put(cache, "other", "value", /*replace=*/false);
  CHECK(files::contents(cache.path()) == stored);
  CHECK_THAT(cache.problems().at(0), ContainsSubstring("every user can write"));
}

TEST_CASE("another user's cache, folder or link is refused, and root's are not") {
  const test::TemporaryFolder folder;
  const fs::path path = filled(folder / "inner/plans");
  fs::create_symlink(path, folder / "link");
  for (const fs::path& part : {path, folder / "inner", folder / "link"}) {
    if (::lchown(part.c_str(), stranger, stranger) != 0) SKIP("only root gives files away");
    CHECK_REFUSED(PlanCache(folder / "link"), FileError, "another user (uid 54321)");
    REQUIRE(::lchown(part.c_str(), 0, stranger) == 0);
  }
  fs::permissions(folder / "inner", fs::perms{0775});
  CHECK_REFUSED(PlanCache(path), FileError, "its group can write the folder");

  for (const fs::path& part : {folder.path(), folder / "inner", path})
    fs::permissions(part, fs::perms{0755});
  REQUIRE(::seteuid(stranger) == 0);
  const auto restore = gsl::finally([] { [[maybe_unused]] const int status = ::seteuid(0); });
  CHECK(serves(PlanCache(path, read_only)));
  CHECK(serves(PlanCache(path)));
}

TEST_CASE("a cache that the library makes opens again, under any umask") {
  const test::TemporaryFolder folder;
  for (const mode_t mask : {0U, 02U, 0277U, 0777U}) {
    CAPTURE(mask);
    const auto restore = gsl::finally([before = ::umask(mask)] { ::umask(before); });
    const fs::path path = filled(folder / std::to_string(mask) / "inner/plans");
    CHECK(fs::status(path).permissions() == fs::perms{0600});
    CHECK(fs::status(path.parent_path()).permissions() == fs::perms{0700});
    CHECK(serves(PlanCache(path, read_only)));
  }
}

}  // namespace cache_trust_test
