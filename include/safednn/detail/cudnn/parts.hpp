#pragma once

// Which of cuDNN's sub-libraries are installed. Its JIT-only package has just the graph API and the
// engines that are compiled at run time. libcudnn exports every function all the same, and may
// abort the process when one of a missing part is called.

#include <algorithm>
#include <array>
#include <bitset>
#include <cstddef>
#include <cstdlib>
#include <filesystem>
#include <string>
#include <string_view>
#include <system_error>
#include <vector>

#include "safednn/detail/platform/paths.hpp"

namespace safednn::detail {

/// Whether `file` is cuDNN's sub-library `part`, such as "ops".
inline bool is_part(std::string_view file, std::string_view part) {
  const std::string_view name = file.substr(file.find_last_of("/\\") + 1);
  return name.find("cudnn_" + std::string(part)) != std::string_view::npos;
}

/// The file of `part` that belongs with this file of the graph API.
inline std::string file_of_part(std::string graph_file, std::string_view part) {
  constexpr std::string_view graph = "graph";
  return graph_file.replace(graph_file.rfind(graph), graph.size(), part);
}

/// The sub-libraries that lie beside the loaded graph API.
class InstalledParts {
 public:
  /// A cuDNN that is linked statically has no such file among the `loaded`, and every part.
  explicit InstalledParts(const std::vector<std::string>& loaded) {
    const auto is_graph = [](const std::string& file) { return is_part(file, "graph"); };
    const auto graph = std::find_if(loaded.begin(), loaded.end(), is_graph);
    std::error_code ignored;
    for (std::size_t i = 0; i < names.size(); ++i)
      has_[i] = graph == loaded.end() ||
                std::filesystem::exists(path_from_utf8(file_of_part(*graph, names[i])), ignored);
  }

  [[nodiscard]] bool has(std::string_view part) const {
    const auto place = std::find(names.begin(), names.end(), part) - names.begin();
    return has_.test(static_cast<std::size_t>(place));
  }

  /// A full package that has lost only some of the others is not that, but broken.
  [[nodiscard]] bool is_jit_package() const {
    return has("engines_runtime_compiled") && has_.count() == 1;
  }

 private:
  static constexpr std::array<std::string_view, 6> names{
      "engines_runtime_compiled", "engines_precompiled", "heuristic", "ops", "cnn", "adv"};

  std::bitset<names.size()> has_;
};

/// Whether cuDNN is told to load no more than the JIT-only package has.
inline bool is_configured_jit_only() {
  const char* const setting = std::getenv("CUDNN_LIB_CONFIG");  // NOLINT(concurrency-mt-unsafe)
  const std::string_view name = setting != nullptr ? setting : "";
  return name == "GRAPH_JIT_ONLY" || name == "JIT";
}

}  // namespace safednn::detail
