#pragma once

#include <zip.h>

#include <cstdint>
#include <gsl/util>
#include <list>
#include <mutex>
#include <vector>

#include "safednn/detail/io/zip_handle.hpp"
#include "safednn/detail/io/zip_member.hpp"
#include "safednn/detail/platform/file.hpp"

namespace safednn::detail {

/// A zip archive that any number of threads may read. Each borrows a `ZipHandle`, and a new one is
/// opened only when all are in use. Use it inside `naming_file`.
class ZipArchive {
 public:
  explicit ZipArchive(const RandomAccessFile& file) : file_(file) {}

  /// In the order of the directory.
  [[nodiscard]] std::vector<ZipEntry> entries() const {
    std::vector<ZipEntry> all;
    with_handle([&](const ZipHandle& handle) {
      const auto count = static_cast<std::uint64_t>(zip_get_num_entries(handle.get(), 0));
      for (std::uint64_t index = 0; index < count; ++index) {
        const char* const name = zip_get_name(handle.get(), index, 0);
        if (name == nullptr) handle.refuse("its directory is damaged", zip_get_error(handle.get()));
        all.push_back({name, index});
      }
    });
    return all;
  }

  /// Calls `action(handle)`, with a handle that no other thread uses meanwhile.
  template <class Action>
  void with_handle(const Action& action) const {
    std::list<ZipHandle> own;
    if (const std::lock_guard lock(mutex_); !idle_.empty())
      own.splice(own.end(), idle_, idle_.begin());
    if (own.empty()) own.emplace_back(file_);
    const auto give_back = gsl::finally([&] {
      const std::lock_guard lock(mutex_);
      if (own.front().is_usable()) idle_.splice(idle_.begin(), own);
    });
    action(own.front());
  }

 private:
  const RandomAccessFile& file_;
  mutable std::mutex mutex_;
  mutable std::list<ZipHandle> idle_;
};

}  // namespace safednn::detail
