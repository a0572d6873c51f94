#include <fstream>
#include <safednn/detail/cudnn/installation.hpp>

#include "support/faults.hpp"
#include "support/operands.hpp"

namespace installation_test {

using sd::detail::installation_fault;

TEST_CASE("a cuDNN older than the headers is named, with both versions and its file") {
  CHECK_THAT(installation_fault(91900, 91400, {"/usr/lib/libcudnn.so.9.14.0"}),
             ContainsSubstring("9.19.0") && ContainsSubstring("older 9.14.0") &&
                 ContainsSubstring("/usr/lib/libcudnn.so.9.14.0"));
  CHECK(installation_fault(91901, 91900, {"/wheel/libcudnn.so.9"}).empty());
  CHECK(installation_fault(91400, 91900, {"/wheel/libcudnn.so.9"}).empty());
}

constexpr const char* loaded_file =
    test::on_windows ? sd::detail::cudnn_graph_file : "libcudnn.so.9";

TEST_CASE("a cuDNN older than the headers is refused before it is used") {
  const std::string headers = sd::detail::version_text(CUDNN_VERSION);
  const test::PretendedCudnn older(90100);
  CHECK_REFUSED(sd::GpuProfile::h100(), sd::CudnnError, headers, "older 9.1.0", loaded_file);
}

TEST_CASE("a context refuses a cuDNN older than the headers", "[gpu]") {
  REQUIRE_GPU();
  const test::PretendedCudnn older(90100);
  CHECK_REFUSED(sd::Context(), sd::CudnnError, "older 9.1.0", loaded_file);
}

TEST_CASE("sub-libraries of two installations are named") {
  const auto fault = [](const std::vector<std::string>& files) {
    return installation_fault(91400, 91900, files);
  };
  CHECK_THAT(
      fault({"/wheel/libcudnn.so.9", "/usr/lib/libcudnn_heuristic.so.9.14.0"}),
      ContainsSubstring("9.19.0 is mixed") && ContainsSubstring("libcudnn_heuristic.so.9.14.0"));
  CHECK_FALSE(fault({"/one/libcudnn.so.9", "/two/libcudnn_ops.so.9"}).empty());
  CHECK(fault({"/wheel/libcudnn.so.9", "/wheel/libcudnn_ops.so.9"}).empty());
  if (test::on_windows) return;  // A DLL's name has no full version.
  CHECK_FALSE(fault({"/lib/libcudnn.so.9.19.0", "/lib/libcudnn_ops.so.9.14.0"}).empty());
  CHECK(fault({"/one/libcudnn.so.9.19.0", "/two/libcudnn_ops.so.9.19.0"}).empty());
}

TEST_CASE("a sub-library that cuDNN passed over is named") {
  std::vector<std::string> files{"/a/libcudnn.so.9", "/a/libcudnn_engines_precompiled.so.9"};
  CHECK(sd::detail::missing_part(files) == std::string("heuristic"));
  files.emplace_back("/a/libcudnn_heuristic.so.9");
  CHECK(sd::detail::missing_part(files) == nullptr);
}

/// Makes empty files for these sub-libraries, and returns their paths.
std::vector<std::string> install(const test::TemporaryFolder& folder,
                                 std::initializer_list<const char*> parts) {
  std::vector<std::string> files;
  for (const char* part : parts) {
    files.push_back(
        (folder / sd::detail::file_of_part(sd::detail::cudnn_graph_file, part)).string());
    const std::ofstream file(files.back());
  }
  return files;
}

TEST_CASE("the JIT-only package is told from a full one that has lost some files") {
  using sd::detail::InstalledParts;
  const test::TemporaryFolder folder;
  const std::vector<std::string> loaded = install(folder, {"graph"});
  CHECK_FALSE(InstalledParts(loaded).is_jit_package());
  install(folder, {"engines_runtime_compiled"});
  CHECK(InstalledParts(loaded).is_jit_package());
  install(folder, {GENERATE("ops", "cnn", "adv", "engines_precompiled", "heuristic")});
  CHECK_FALSE(InstalledParts(loaded).is_jit_package());
  CHECK(InstalledParts({}).has("adv"));
}

TEST_CASE("the JIT-only package is mixed only with parts that it uses") {
  const test::TemporaryFolder jit, other;
  std::vector<std::string> loaded = install(jit, {"graph", "engines_runtime_compiled"});
  loaded.push_back(install(other, {"engines_precompiled"}).at(0));
  CHECK(installation_fault(91400, 91900, loaded).empty());
  loaded.push_back(install(other, {GENERATE("heuristic", "ops")}).at(0));
  CHECK_THAT(installation_fault(91400, 91900, loaded),
             ContainsSubstring("is mixed") && ContainsSubstring("CUDNN_LIB_CONFIG=GRAPH_JIT_ONLY"));
  loaded.pop_back();
  install(jit, {"ops"});
  CHECK_THAT(installation_fault(91400, 91900, loaded), ContainsSubstring("is mixed"));
}

TEST_CASE("a cuDNN for a CUDA whose cuBLASLt is missing is named, with the one to install") {
  REQUIRE(cudnnGetVersion() >= 90800);
  CHECK_THAT(sd::detail::open_toolkit_for_cudnn(7),
             ContainsSubstring(sd::detail::cublas_lt_file(7)) &&
                 ContainsSubstring("built for CUDA 7") &&
                 ContainsSubstring(sd::detail::message("nvidia-cudnn-cu", CUDART_VERSION / 1000)));
}

// run_path_test.py runs this with the toolkit on nothing but the program's run path.
TEST_CASE("cuDNN and NVRTC can open the toolkit's libraries") {
  sd::detail::require_compatible_cudnn();
  const auto cuda = static_cast<int>(cudnnGetCudartVersion() / 1000);
  for (const std::string& name : {sd::detail::cublas_lt_file(cuda), sd::detail::nvrtc_file(cuda)})
    CHECK_FALSE(sd::detail::is_hidden_from(sd::detail::cudnn_graph_file, name));
  CHECK_FALSE(sd::detail::Compiler().compile("__global__ void nothing() {}", 90).empty());
}

// This too. cuDNN aborts if it cannot open the library.
TEST_CASE("an LSTM runs on the cuBLASLt that cuDNN opens", "[gpu]") {
  REQUIRE_GPU();
  REQUIRE_FULL_CUDNN();
  const sd::Context gpu;
  const sd::Shape shape{2, 3, 8};
  const auto lstm =
      sd::lstm<float>().input(shape).hidden_size(8).weights(sd::init::xavier(1)).build(gpu);
  // With no input and no biases, every cell's candidate is tanh(0).
  CHECK(gpu.download(lstm(gpu.zeros<float>(shape))).values() == std::vector<float>(48, 0));
}

TEST_CASE("the loaded cuDNN's files are found") {
  REQUIRE(cudnnGetVersion() >= 90800);
  CHECK_THAT(sd::detail::join(sd::detail::loaded_cudnn_files(), " "),
             ContainsSubstring(sd::detail::cudnn_graph_file));
}

}  // namespace installation_test
