#pragma once

#include <ostream>
#include <string>
#include <vector>

#include "safednn/core/config.hpp"

namespace safednn {

/// NVIDIA's libraries, as this process has them.
struct Installation {
  struct Library {
    std::string name;
    std::string version;  ///< Empty if it is missing.
    std::vector<std::string> files{};
  };

  std::vector<Library> libraries;
  std::vector<std::string> conflicts;  ///< Each names its fix.

  /// Loads all that the library could use, which takes up to a second. Needs no GPU.
  [[nodiscard]] static Installation load();

  friend std::ostream& operator<<(std::ostream& out, const Installation& installation);
};

}  // namespace safednn

#ifdef SAFEDNN_WITH_DEFINITIONS
#include "safednn/descriptors/installation-inl.hpp"
#endif
