#pragma once

// Named arrays from NumPy's .npz files. Needs libzip, so safednn.hpp leaves it out.

#include "safednn/core/hide_macros.hpp"  // First.

#include <filesystem>
#include <gsl/span>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "safednn/core/data_type.hpp"
#include "safednn/core/error.hpp"
#include "safednn/core/host_tensor.hpp"
#include "safednn/core/shape.hpp"
#include "safednn/detail/io/npz_reader.hpp"

namespace safednn {

/// An open file from `np.savez` or `np.savez_compressed`, whose arrays are read when they are asked
/// for. Copies share the file, and any number of threads may read it at once. An unknown name is a
/// `FileError` that lists the nearest ones.
class Npz {
 public:
  /// Reads only the list of members. Throws `FileError` unless it is a zip archive of arrays.
  explicit Npz(const std::filesystem::path& path)
      : reader_(detail::naming_file("read", path,
                                    [&] { return std::make_shared<detail::NpzReader>(path); })) {}

  /// The name of every array, sorted.
  [[nodiscard]] std::vector<std::string> names() const {
    const std::vector<std::string_view> all = reader().names();
    return {all.begin(), all.end()};
  }

  [[nodiscard]] bool contains(std::string_view name) const { return reader().contains(name); }

  /// Reads the array's header. Throws `FileError` for a damaged one, a structured array, or a rank
  /// over 8.
  [[nodiscard]] Shape shape(std::string_view name) const { return reader().fields(name).shape; }

  /// The stored type as NumPy names it, such as "float32" or "bool". One that cannot be loaded is
  /// as the file spells it, such as "<U5" or "|O". Throws as `shape` does.
  [[nodiscard]] std::string type(std::string_view name) const {
    const std::string descr = reader().fields(name).descr;
    const detail::NpyTypeFacts* const known = detail::find_npy_type(descr);
    return known != nullptr ? known->name : descr;
  }

  /// The array, converted to `T` from a float, integer or bool type. Throws `FileError` unless its
  /// CRC is right and `T` can hold its values: a float type may round one, though not to infinity,
  /// and an integer type may not.
  template <class T>
  [[nodiscard]] HostTensor<T> load(std::string_view name) const {
    std::optional<HostTensor<T>> tensor;
    reader().read(name, data_type_of<T>, [&](const Shape& stored) {
      return gsl::as_writable_bytes(tensor.emplace(stored).values());
    });
    return std::move(*tensor);
  }

 private:
  [[nodiscard]] const detail::NpzReader& reader() const { return *detail::alive(reader_, "Npz"); }

  std::shared_ptr<const detail::NpzReader> reader_;
};

}  // namespace safednn

#include "safednn/core/restore_macros.hpp"
