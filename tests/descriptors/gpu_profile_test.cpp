#include <fstream>
#include <regex>

#include "support/operands.hpp"

namespace gpu_profile_test {

using test::nhwc;

sd::GpuProfile stored(const char* name) {
  return sd::GpuProfile::load(test::data_path("profiles") / name);
}

TEST_CASE("a profile is read however it was formatted, and survives saving") {
  const sd::GpuProfile profile = stored("h200.json");
  CHECK(profile.name() == "NVIDIA H200");
  CHECK(stored("h100.json").json() == sd::GpuProfile::h100().json());
  const test::TemporaryFolder folder;
  profile.save(folder / "copy.json");
  CHECK(sd::GpuProfile::load(folder / "copy.json").json() == profile.json());
  std::string edited = "\xEF\xBB\xBF";
  for (const char letter : profile.json())
    edited += letter == ':' ? " :\r\n  " : std::string(1, letter);
  std::ofstream(folder / "edited.json") << edited;
  CHECK(sd::GpuProfile::load(folder / "edited.json").name() == "NVIDIA H200");
}

TEST_CASE("a profile may have spaces before its numbers") {
  std::string json = sd::GpuProfile::h100().json();
  json.replace(json.find(":900"), 4, ": 750");
  const test::TemporaryFolder folder;
  std::ofstream(folder / "turing.json") << json;
  CHECK(sd::GpuProfile::load(folder / "turing.json").architecture() == 75);
}

TEST_CASE("a file that is no profile is refused by name") {
  const test::TemporaryFolder folder;
  CHECK_REFUSED(sd::GpuProfile::load(folder / "missing.json"), sd::FileError, "missing.json");
  const std::string whole = sd::GpuProfile::h100().json();
  for (const std::string& text :
       {std::string(), std::string("{}"), std::string("[1]"), whole.substr(0, 90)}) {
    std::ofstream(folder / "bad.json") << text;
    CHECK_REFUSED(sd::GpuProfile::load(folder / "bad.json"), sd::FileError, "bad.json",
                  "no GPU profile");
  }
}

TEST_CASE("a GPU's own profile plans as the GPU does", "[gpu]") {
  REQUIRE_GPU();
  if (test::is_held()) SKIP("the estimates are for the real GPU, and the profile is not");
  REQUIRE_FULL_CUDNN();
  const auto builder =
      sd::convolution<sd::half>().input(nhwc({8, 64, 28, 28})).filter(nhwc({64, 64, 3, 3}));
  const auto chosen = builder.policy(sd::Policy().only_route(GENERATE("", "cuDNN")));
  const std::string offline = chosen.check(sd::GpuProfile::of_device(0)).to_string();
  CHECK(
      std::regex_replace(offline, std::regex("offered"), "planned") ==
      std::regex_replace(chosen.check(sd::Context()).to_string(), std::regex(" *check: .*\n"), ""));
}

TEST_CASE("on a profile, tensor cores take half, and take float only when TF32 is allowed") {
  REQUIRE_FULL_CUDNN();
  const sd::GpuProfile h100 = sd::GpuProfile::h100();
  const auto engine = [&](const auto& builder, const sd::Policy& policy = {}) {
    const sd::Report report = builder.input(nhwc({32, 256, 14, 14}))
                                  .filter(nhwc({256, 256, 3, 3}))
                                  .policy(policy.only_route("cuDNN, channels last"))
                                  .check(h100);
    REQUIRE(report.error.empty());
    CHECK(report.plans[0].steps.at(0).status == sd::StepStatus::planned);
    return report.plans[0].steps.at(0).engine;
  };
  CHECK_THAT(engine(sd::convolution<sd::half>()), ContainsSubstring("tensor cores"));
  CHECK_THAT(engine(sd::convolution<float>()), !ContainsSubstring("tensor cores"));
  CHECK_THAT(engine(sd::convolution<float>(), sd::Policy().allow_tf32()),
             ContainsSubstring("tensor cores"));
}

TEST_CASE("a moved-from profile throws on use") {
  sd::GpuProfile first = sd::GpuProfile::h100();
  const sd::GpuProfile second = std::move(first);
  const auto builder = sd::max_pooling<float>().input({1, 1, 4}).window({2});
  CHECK_THAT(builder.check(first).error, ContainsSubstring("moved from"));  // NOLINT
  CHECK(builder.check(second).ok());
}

TEST_CASE("check() reports misuse instead of throwing it") {
  const sd::Report report =
      sd::max_pooling<float>().input({3, 4, 8}).window({2, 2}).check(sd::GpuProfile::h100());
  CHECK_FALSE(report.ok());
  CHECK_THAT(report.to_string(),
             StartsWith("max_pooling: a 2-D window") && ContainsSubstring("gpu_profile_test.cpp:"));
}

}  // namespace gpu_profile_test
