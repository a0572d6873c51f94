#pragma once

// Named tensors from a .safetensors file. Needs nlohmann-json, so safednn.hpp leaves it out.

#include "safednn/core/hide_macros.hpp"  // First.

#include <filesystem>
#include <gsl/span>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "safednn/core/data_type.hpp"
#include "safednn/core/error.hpp"
#include "safednn/core/host_tensor.hpp"
#include "safednn/core/shape.hpp"
#include "safednn/detail/io/safetensors_files.hpp"

namespace safednn {

/// An open safetensors file, or the shards of a checkpoint, whose tensors are read when they are
/// asked for. Copies share the files, and any number of threads may read them at once. An unknown
/// name is a `FileError` that lists the nearest ones.
class Safetensors {
 public:
  /// A `path` that ends in ".json" is the index of a checkpoint's shards. Reads only the headers.
  /// Throws `FileError` unless each is valid and accounts for its whole file.
  explicit Safetensors(const std::filesystem::path& path)
      : files_(std::make_shared<detail::SafetensorsFiles>(path)) {}

  /// The name of every tensor, sorted.
  [[nodiscard]] std::vector<std::string> names() const {
    const std::vector<std::string_view> all = files().names();
    return {all.begin(), all.end()};
  }

  [[nodiscard]] bool contains(std::string_view name) const { return files().contains(name); }

  /// Throws `FileError` for a rank over 8.
  [[nodiscard]] Shape shape(std::string_view name) const {
    return files().with_entry(
        name, [](const auto& /*file*/, const auto& entry) { return entry.shape.to_shape(); });
  }

  /// The stored type as the file spells it, such as "BF16", whether or not it can be loaded.
  [[nodiscard]] std::string type(std::string_view name) const {
    return files().with_entry(name,
                              [](const auto& /*file*/, const auto& entry) { return entry.type; });
  }

  /// The free text that was saved with the tensors. Empty if there is none.
  [[nodiscard]] std::map<std::string, std::string> metadata() const { return files().metadata(); }

  /// The tensor, converted to `T` from a float, integer or bool type. Throws `FileError` unless
  /// `T` can hold its values: a float type may round one, though not to infinity, and an integer
  /// type may not.
  template <class T>
  [[nodiscard]] HostTensor<T> load(std::string_view name) const {
    return files().with_entry(name, [](const auto& file, const detail::SafetensorsEntry& entry) {
      // First, because only the shape of a known type was checked against the size of the file.
      const detail::SafetensorsType& stored = detail::loadable_type(entry);
      HostTensor<T> tensor(entry.shape.to_shape());
      file.read(entry, stored, data_type_of<T>, gsl::as_writable_bytes(tensor.values()));
      return tensor;
    });
  }

 private:
  [[nodiscard]] const detail::SafetensorsFiles& files() const {
    return *detail::alive(files_, "Safetensors");
  }

  std::shared_ptr<const detail::SafetensorsFiles> files_;
};

}  // namespace safednn

#include "safednn/core/restore_macros.hpp"
