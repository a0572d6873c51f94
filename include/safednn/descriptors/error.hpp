#pragma once

#include <link.h>

#include <array>
#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "safednn/core/error.hpp"
#include "safednn/descriptors/cudnn.hpp"

namespace safednn {

/// A cuDNN call failed. The message holds cuDNN's own reason.
class CudnnError : public Error {
 public:
  CudnnError(cudnnStatus_t status, const std::string& text) : Error(text), status_(status) {}

  [[nodiscard]] cudnnStatus_t status() const noexcept { return status_; }

 private:
  cudnnStatus_t status_;
};

namespace detail {

/// "9.14.0" for 91400.
inline std::string version_text(std::size_t version) {
  return message(version / 10000, '.', version / 100 % 100, '.', version % 100);
}

inline std::string loaded_cudnn_files() {
  std::vector<std::string> files;
  dl_iterate_phdr(
      [](dl_phdr_info* library, std::size_t, void* found) {
        if (std::string_view(library->dlpi_name).find("libcudnn") != std::string_view::npos) {
          static_cast<std::vector<std::string>*>(found)->emplace_back(library->dlpi_name);
        }
        return 0;
      },
      &files);
  return join(files, ", ");
}

/// Whether `status` blames the installation, so that trying another engine is pointless.
inline bool is_installation_fault(cudnnStatus_t status) noexcept {
  return status == CUDNN_STATUS_SUBLIBRARY_VERSION_MISMATCH;
}

/// cuDNN's last error text on this thread, on one line.
inline std::string last_cudnn_reason() {
  std::array<char, 1024> buffer{};
  cudnnGetLastErrorString(buffer.data(), buffer.size());
  std::string reason = buffer.data();
  for (char& letter : reason) letter = letter == '\n' ? ' ' : letter;
  return reason.erase(reason.find_last_not_of(' ') + 1);
}

[[noreturn, gnu::cold]] inline void throw_cudnn_error(cudnnStatus_t status, const char* call) {
  const std::string reason = last_cudnn_reason();
  std::string text = message(call, " failed with ", cudnnGetErrorString(status),
                             reason.empty() ? "" : ": ", reason);
  if (status == CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED) throw OutOfMemory(text);
  if (is_installation_fault(status) || status == CUDNN_STATUS_SUBLIBRARY_LOADING_FAILED) {
    text += message(". This is cuDNN ", version_text(cudnnGetVersion()), ", from ",
                    loaded_cudnn_files(), ". Put one complete cuDNN first on LD_LIBRARY_PATH.");
  }
  throw CudnnError(status, text);
}

inline void check(cudnnStatus_t status, const char* call) {
  if (status != CUDNN_STATUS_SUCCESS) throw_cudnn_error(status, call);
}

/// cuDNN promises only that a newer library runs a program built for an older one.
inline void require_compatible_cudnn() {
  const std::size_t loaded = cudnnGetVersion();
  if (loaded / 100 < CUDNN_VERSION / 100) {
    throw CudnnError(
        CUDNN_STATUS_SUBLIBRARY_VERSION_MISMATCH,
        message("this program was compiled with cuDNN ", version_text(CUDNN_VERSION),
                ", but loaded the older ", version_text(loaded), " from ", loaded_cudnn_files(),
                ". Put the newer one first on LD_LIBRARY_PATH, or recompile with the older."));
  }
}

}  // namespace detail
}  // namespace safednn
