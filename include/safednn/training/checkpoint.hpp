#pragma once

// A `Trainer` in a .safetensors file. Needs nlohmann-json, so safednn.hpp leaves it out.

#include "safednn/core/hide_macros.hpp"  // First.

#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <gsl/span>
#include <map>
#include <string>
#include <vector>

#include "safednn/detail/core/text.hpp"
#include "safednn/detail/io/safetensors_writer.hpp"
#include "safednn/io/safetensors.hpp"
#include "safednn/training/trainer.hpp"

namespace safednn {
namespace detail {

inline constexpr const char *checkpoint_key = "safednn_checkpoint", *checkpoint_format = "1";

/// Returns the steps that it has made.
inline std::int64_t check_checkpoint(const Safetensors& file, const Trainer& trainer) {
  constexpr const char* only_weights =
      " To take only weights from it, give Trainer::assign() what Safetensors loads.";
  std::map<std::string, std::string> metadata = file.metadata();
  const auto steps = parse_integer(metadata["steps"]);
  require<FileError>(metadata.count(checkpoint_key) > 0,
                     [&] { return message("save_checkpoint() did not write it.", only_weights); });
  require<FileError>(metadata[checkpoint_key] == checkpoint_format && steps && *steps >= 0, [&] {
    return message("it has format ", quoted_name(metadata[checkpoint_key]), " and the steps ",
                   quoted_name(metadata["steps"]), ". This release reads format ",
                   checkpoint_format, ". Use a later one, or an undamaged file.");
  });
  const std::vector<std::string> names = trainer.names();
  for (const std::string& name : names) {
    const AnyView own = trainer.tensor(name);
    require<FileError>(file.contains(name), [&] {
      return message("it has no ", quoted_name(name),
                     ", and so is of another network or optimiser.", only_weights);
    });
    require<FileError>(
        file.type(name) == safetensors_name(own.type()) && file.shape(name) == own.shape(), [&] {
          return message("its ", quoted_name(name), " is ", file.type(name), ' ', file.shape(name),
                         ", but the trainer's is ", safetensors_name(own.type()), ' ', own.shape(),
                         ". Build the network as it was when it was saved.");
        });
  }
  for (const std::string& name : file.names()) {
    require<FileError>(std::binary_search(names.begin(), names.end(), name), [&] {
      return message("the trainer has no ", quoted_name(name),
                     ", so it is of another network or optimiser.", only_weights);
    });
  }
  return *steps;
}

}  // namespace detail

/// Saves all that later steps depend on. It waits for the GPU, and replaces the file only once all
/// of it is written. Throws `FileError`.
inline void save_checkpoint(const std::filesystem::path& path, const Trainer& trainer) {
  std::vector<detail::TensorToSave> tensors;
  for (const std::string& name : trainer.names())
    tensors.push_back({name, trainer.tensor(name).type(), trainer.tensor(name).shape()});
  // Steps that met a bad label must not replace a good checkpoint.
  trainer.context().synchronize();
  const std::map<std::string, std::string> metadata{
      {detail::checkpoint_key, detail::checkpoint_format},
      {"steps", std::to_string(trainer.steps())}};
  detail::write_safetensors(
      path, tensors, metadata, [&](const detail::TensorToSave& one, detail::OutputFile& file) {
        detail::with_element_type(one.type, [&](auto zero) {
          const auto host = trainer.context().download<decltype(zero)>(trainer.tensor(one.name));
          file.write(gsl::as_bytes(host.values()));
        });
      });
}

/// Throws `FileError`, before it changes anything, unless the file is of the same network and the
/// same kind of optimiser; and `InvalidArgument` if a parameter is too large for its layer's type.
/// The file's learning rate, if it was set, replaces the trainer's.
inline void load_checkpoint(const std::filesystem::path& path, Trainer& trainer) {
  const Safetensors file(path);
  const auto load = [&](const std::string& name, auto use) {
    detail::with_element_type(trainer.tensor(name).type(),
                              [&](auto zero) { use(file.load<decltype(zero)>(name)); });
  };
  const std::int64_t steps = detail::naming_file(
      "resume from", path, [&] { return detail::check_checkpoint(file, trainer); });
  for (const std::string& name : trainer.names()) {
    if (name.rfind("trainer.", 0) != 0)
      load(name, [&](const auto& values) { trainer.check_assign(name, values); });
  }
  for (const std::string& name : trainer.names()) {
    if (name != "trainer.learning_rate" || !detail::is_nan(file.load<double>(name).values()[0]))
      load(name, [&](const auto& values) { trainer.assign(name, values); });
  }
  trainer.set_steps(steps);
}

}  // namespace safednn

#include "safednn/core/restore_macros.hpp"
