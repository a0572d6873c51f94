// The test program's entry point, and the functions that support/catch.hpp declares.

#include <cuda_runtime_api.h>
#include <cudnn.h>
#include <cxxabi.h>

#ifndef _WIN32
#include <dlfcn.h>
#endif

#include <catch2/catch_session.hpp>
#include <catch2/catch_test_case_info.hpp>
#include <catch2/internal/catch_test_case_registry_impl.hpp>
#include <catch2/reporters/catch_reporter_event_listener.hpp>
#include <catch2/reporters/catch_reporter_registrars.hpp>
#include <cstdlib>
#include <iostream>
#include <memory>
#include <optional>
#include <random>
#include <set>
#include <typeinfo>

#include "support/catch.hpp"
#include "support/system.hpp"

namespace {

std::optional<Catch::Counts> tally;  // Empty unless test cases were run, rather than listed.

class TallyListener : public Catch::EventListenerBase {
 public:
  using EventListenerBase::EventListenerBase;
  void testRunEnded(const Catch::TestRunStats& stats) override { tally = stats.totals.testCases; }
};

std::string_view environment(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

// cuDNN offers run-time compiled engines for a GPU profile only if libcuda.so.1 loads. The
// toolkit's stub has that soname, so once it is open it answers for a driver that is missing.
void load_driver_or_stub() {
#ifndef _WIN32
  if (dlopen("libcuda.so.1", RTLD_LAZY) == nullptr) dlopen(SAFEDNN_DRIVER_STUB, RTLD_LAZY);
#endif
}

// Prints the calls that cmake/SafednnTestCases.cmake evaluates.
void list_for_ctest(const Catch::IConfig& config) {
  std::set<std::string> calls;  // Sorted, since Catch2 shuffles and ctest numbers them.
  for (const auto& test : Catch::getAllTestCasesSorted(config)) {
    const Catch::TestCaseInfo& info = test.getTestCaseInfo();
    if (info.isHidden()) continue;
    std::string selector;
    for (const char letter : info.name) {
      if (std::string_view("\\,[]\"~").find(letter) != std::string_view::npos) selector += '\\';
      selector += letter;
    }
    calls.insert("add_test_case([==[" + info.name + "]==] [==[\"" + selector + "\"]==] [==[" +
                 info.tagsAsString() + "]==])\n");
  }
  for (const std::string& call : calls) std::cout << call;
}

}  // namespace

CATCH_REGISTER_LISTENER(TallyListener)

namespace test {

bool has_gpu() {
  static const bool found = [] {
    int count = 0;
    if (cudaGetDeviceCount(&count) != cudaSuccess || count == 0) return false;
    // compute-sanitizer looks for leaks when the CUDA context is destroyed.
    if (!environment("SAFEDNN_LAUNCHER").empty()) std::atexit([] { cudaDeviceReset(); });
    return true;
  }();
  return found;
}

void require_gpu() {
  if (has_gpu()) return;
  if (environment("SAFEDNN_REQUIRE_GPU") == "1") FAIL("no GPU, and SAFEDNN_REQUIRE_GPU is 1");
  SKIP("no GPU");
}

std::filesystem::path data_path(const std::filesystem::path& name) {
  if (const auto folder = environment("SAFEDNN_TEST_DATA"); !folder.empty()) return folder / name;
  if (std::filesystem::exists(SAFEDNN_TEST_DATA)) return SAFEDNN_TEST_DATA / name;
  return "tests/data" / name;  // A program that was copied elsewhere runs from the checkout's root.
}

TemporaryFolder::TemporaryFolder() {
  std::random_device random;
  do {
    path_ = std::filesystem::temp_directory_path() / ("safednn-" + std::to_string(random()));
  } while (!create_new_folder(path_));
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::string mismatch(const std::exception& error, bool has_expected_type,
                     std::initializer_list<std::string_view> fragments) {
  const std::string message = error.what();
  std::string missing;
  for (const std::string_view fragment : fragments) {
    if (message.find(fragment) == std::string::npos) {
      missing.append("\nwhich lacks \"").append(fragment).append("\"");
    }
  }
  if (has_expected_type && missing.empty()) return {};
  const std::unique_ptr<char, void (*)(void*)> type(
      abi::__cxa_demangle(typeid(error).name(), nullptr, nullptr, nullptr), std::free);
  return std::string("threw ") + type.get() + ":\n  " + message + missing;
}

}  // namespace test

int main(int argc, char** argv) {
  Catch::Session session;
  const std::string_view command = argc == 2 ? argv[1] : "";
  if (command == "--list-for-ctest") {
    list_for_ctest(session.config());
    return EXIT_SUCCESS;
  }
  if (command == "--cudnn-version") {
    std::cout << "cuDNN " << cudnnGetVersion() << ", compiled against " << CUDNN_VERSION << '\n';
    return EXIT_SUCCESS;
  }

  load_driver_or_stub();
  const int status = session.run(argc, argv);
  if (!tally) return status == 0 ? EXIT_SUCCESS : EXIT_FAILURE;

  std::cout << tally->passed << " passed, " << tally->failed << " failed, " << tally->skipped
            << " skipped\n";
  constexpr int exit_skipped = 77;
  if (tally->failed > 0) return EXIT_FAILURE;
  if (tally->passed > 0) return EXIT_SUCCESS;
  return tally->skipped > 0 ? exit_skipped : EXIT_FAILURE;
}
