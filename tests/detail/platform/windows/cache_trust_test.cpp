#include <safednn/detail/io/cache_access.hpp>
#include <safednn/detail/platform/windows/other_writers.hpp>

#include "io/files.hpp"
#include "safednn/io/plan_cache.hpp"

// Last, for its macros.
#include <windows.h>

namespace cache_trust_test {

namespace fs = std::filesystem;
namespace win = safednn::detail::windows;
using safednn::FileError;
using safednn::PlanCache;
using safednn::detail::CacheAccess;
constexpr auto read_only = PlanCache::Mode::read_only;
constexpr auto read_write = PlanCache::Mode::read_write;
const std::string stranger = "S-1-5-21-1-2-3-54321";

fs::path filled(const fs::path& path) {
  CacheAccess::put(PlanCache(path), "key", "code", /*replace=*/false);
  return path;
}

bool serves(const PlanCache& cache) { return CacheAccess::find(cache, "key") == "code"; }

/// Gives its owner every right, and others what `entries` say.
void permit(const fs::path& path, const std::string& entries) {
  const win::SecurityDescriptor list("D:P(A;;FA;;;" + win::own_account() + ')' + entries);
  REQUIRE(SetFileSecurityW(path.c_str(), DACL_SECURITY_INFORMATION, const_cast<void*>(list.get())));
}

std::string writer(const std::string& descriptor, win::Dword rights) {
  return win::other_writer("x", win::SecurityDescriptor(descriptor), rights).value_or("");
}

TEST_CASE("a cache that others can write is refused, unless the caller vouches for it") {
  const test::TemporaryFolder folder;
  const fs::path path = filled(folder / "plans");
  permit(path, "(A;;FA;;;WD)");
  for (const PlanCache::Mode mode : {read_write, read_only}) {
    CHECK_REFUSED(PlanCache(path, mode), FileError, "GPU code", "icacls", "all_writers");
    CHECK(serves(PlanCache(path, mode, PlanCache::Trust::all_writers)));
  }
  permit(path, "(A;;FR;;;WD)");
  CHECK(serves(PlanCache(path, read_only)));
}

TEST_CASE("a cache is refused below a folder in which others can replace it") {
  const test::TemporaryFolder folder;
  const fs::path path = filled(folder / "open/private/plans");
  permit(folder / "open", "(A;;FA;;;WD)");
  CHECK_REFUSED(PlanCache(path), FileError, "can write the folder", "\\open\"");
  CHECK_REFUSED(PlanCache(folder / "open/new"), FileError, "every user");
  CHECK(serves(PlanCache(filled(folder / "safe"))));
}

TEST_CASE("a cache is refused through a link to a folder that others can write") {
  const test::TemporaryFolder folder;
  test::require_symlink(filled(folder / "open/plans"), folder / "link");
  CHECK(serves(PlanCache(folder / "link")));
  permit(folder / "open", "(A;;FA;;;WD)");
  CHECK_REFUSED(PlanCache(folder / "link"), FileError, "can write the folder", "\\open\"");
}

TEST_CASE("a cache that is opened to others while in use is no longer read or written") {
  const test::TemporaryFolder folder;
  const PlanCache cache(filled(folder / "plans"));
  const std::string stored = files::contents(cache.path());
  permit(cache.path(), "(A;;FA;;;WD)");
  CHECK_FALSE(CacheAccess::find(cache, "key"));
  CacheAccess::put(cache, "other", "value", /*replace=*/false);
  CHECK(files::contents(cache.path()) == stored);
  CHECK_THAT(cache.problems().at(0), ContainsSubstring("every user"));
}

// Wine keeps only what Unix's permissions can say, so these are not put on files.
TEST_CASE("each right that could replace a cache is refused", "[windows]") {
  const auto granting = [](const std::string& right) {
    return "O:BAD:(A;;FA;;;SY)(A;;" + right + ";;;" + stranger + ')';
  };
  for (const char* right : {"0x2", "0x4", "SD", "WD", "WO", "GW", "GA"})
    CHECK_THAT(writer(granting(right), win::to_replace_file), ContainsSubstring(stranger));
  for (const char* right : {"0x40", "SD", "WD", "WO", "GA"})
    CHECK_THAT(writer(granting(right), win::to_replace_folder), ContainsSubstring(stranger));
  CHECK(writer(granting("FRFX"), win::to_replace_file).empty());
  CHECK(writer(granting("0x6"), win::to_replace_folder).empty());
  CHECK(writer("O:BAD:(D;;FA;;;WD)", win::to_replace_file).empty());
}

TEST_CASE("another owner, or no access control list, is refused", "[windows]") {
  CHECK_THAT(writer("O:" + stranger + "D:(A;;FA;;;SY)", win::to_replace_file),
             ContainsSubstring("belongs to the account " + stranger));
  CHECK_THAT(writer("D:(A;;FA;;;SY)", win::to_replace_file), ContainsSubstring("belongs to every"));
  CHECK_THAT(writer("O:BA", win::to_replace_file), StartsWith("every user"));
}

TEST_CASE("the way to a user's profile is accepted, and a folder that all share is not",
          "[windows]") {
  const std::string system = "(A;OICI;FA;;;SY)(A;OICI;FA;;;BA)(A;OICI;0x1200a9;;;BU)";
  const std::string installer = "S-1-5-80-956008885-3418522649-1831038044-1853292631-2271478464";
  const std::string drive_c = "O:" + installer + "D:(A;;LC;;;AU)(A;OICIIO;SDGXGWGR;;;AU)" + system;
  const std::string shared = "O:BAD:(A;;0x1301bf;;;AU)" + system;  // D:, and what is made in C:.
  CHECK(writer(drive_c, win::to_replace_root).empty());
  CHECK(writer(shared, win::to_replace_root).empty());
  CHECK_THAT(writer(shared, win::to_replace_folder), StartsWith("every user"));
  CHECK(writer("O:SYD:(A;;FA;;;S-1-15-3-1)(A;;FA;;;" + win::own_account() + ')',
               win::to_replace_folder)
            .empty());
}

}  // namespace cache_trust_test
