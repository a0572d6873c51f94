#pragma once

#include <optional>
#include <string>
#include <utility>

#include "safednn/core/error.hpp"

#ifdef _WIN32
#include "safednn/detail/platform/windows/loader.hpp"
#else
#include "safednn/detail/platform/posix/loader.hpp"
#endif

namespace safednn::detail {

/// A library that is loaded when first needed instead of linked, so that a program that never
/// needs it neither pays for it at start-up nor fails without it.
class SharedLibrary {
 public:
  /// Throws `Unsupported`, naming the file.
  explicit SharedLibrary(std::string name) : name_(std::move(name)), library_(open_library(name_)) {
    require<Unsupported>(library_ != nullptr, [&] {
      return message(name_, " is needed, but could not be loaded (", loader_error(),
                     "). Install it, or add its folder to ", library_path_variable, '.');
    });
  }

  /// Nothing if it cannot be loaded.
  [[nodiscard]] static std::optional<SharedLibrary> if_present(std::string name) {
    try {
      return SharedLibrary(std::move(name));
    } catch (const Unsupported&) {
      return std::nullopt;
    }
  }

  template <class Function>
  [[nodiscard]] Function* find(const char* symbol) const {
    void* const address = find_symbol(library_, symbol);
    require<Unsupported>(address != nullptr, [&] {
      return message(name_, " has no function ", symbol, ". Update it.");
    });
    return reinterpret_cast<Function*>(address);
  }

 private:
  std::string name_;
  OpenLibrary library_;
};

}  // namespace safednn::detail
