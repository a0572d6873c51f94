#pragma once

#include <dlfcn.h>

#include <string>
#include <utility>

#include "safednn/core/error.hpp"
#include "safednn/core/owned.hpp"

namespace safednn::detail {

/// A library that is loaded when first needed instead of linked, so that a program that never
/// needs it neither pays for it at start-up nor fails without it.
class SharedLibrary {
 public:
  /// Throws `Unsupported`, naming the file.
  explicit SharedLibrary(std::string name)
      : name_(std::move(name)),
        // CUDA's libraries register exit handlers, and must not be unloaded before those run.
        library_(dlopen(name_.c_str(), RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE)) {
    require<Unsupported>(library_ != nullptr, [&] {
      return message(name_, " is needed, but could not be loaded (", dlerror(),  // NOLINT
                     "). Install it, or add its folder to LD_LIBRARY_PATH.");
    });
  }

  template <class Function>
  [[nodiscard]] Function* find(const char* symbol) const {
    void* const address = dlsym(library_.get(), symbol);
    require<Unsupported>(address != nullptr, [&] {
      return message(name_, " has no function ", symbol, ". Update it.");
    });
    return reinterpret_cast<Function*>(address);
  }

 private:
  std::string name_;
  Owned<void*, dlclose> library_;
};

}  // namespace safednn::detail
