#pragma once

// A file of token ids, and batches from it.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <random>
#include <safednn/safednn.hpp>
#include <stdexcept>
#include <string>
#include <system_error>
#include <vector>

namespace gpt {

class Tokens {
 public:
  struct Batch {
    safednn::HostTensor<std::int32_t> tokens, targets;
  };

  /// A .npy of whole numbers, or a .bin of 16-bit ones, as nanoGPT and llm.c write.
  Tokens(const std::filesystem::path& path, std::int64_t words, std::int64_t length)
      : ids_(path.extension() == ".bin" ? read_raw(path)
                                        : safednn::load_npy<std::int32_t>(path).values()) {
    const auto wrong = std::find_if(ids_.begin(), ids_.end(),
                                    [&](std::int32_t id) { return id < 0 || id >= words; });
    if (wrong != ids_.end())
      throw std::runtime_error(path.string() + " has the id " + std::to_string(*wrong) +
                               " at place " + std::to_string(wrong - ids_.begin()) +
                               ", but the model has " + std::to_string(words) +
                               " words. Use the model's tokeniser, or set --words.");
    if (ids_.size() <= static_cast<std::size_t>(length))
      throw std::runtime_error(path.string() + " has " + std::to_string(ids_.size()) +
                               " ids, but a sequence takes " + std::to_string(length + 1) +
                               ". Give more, or a smaller --length.");
  }

  /// Windows at random places, which depend only on the `seed` and the `step`. So a run can resume.
  [[nodiscard]] Batch batch(const safednn::Shape& shape, std::uint64_t seed,
                            std::int64_t step) const {
    std::seed_seq seeds{seed, static_cast<std::uint64_t>(step)};
    std::mt19937_64 random(seeds);
    Batch one{safednn::HostTensor<std::int32_t>(shape), safednn::HostTensor<std::int32_t>(shape)};
    const std::int64_t length = shape[1];
    for (std::int64_t row = 0; row < shape[0]; ++row) {
      const std::int32_t* const first =
          ids_.data() + random() % (ids_.size() - static_cast<std::size_t>(length));
      std::copy_n(first, length, one.tokens.values().data() + row * length);
      std::copy_n(first + 1, length, one.targets.values().data() + row * length);
    }
    return one;
  }

 private:
  static std::vector<std::int32_t> read_raw(const std::filesystem::path& path) {
    std::error_code error;
    const std::uintmax_t bytes = std::filesystem::file_size(path, error);
    if (error)
      throw std::runtime_error("cannot read " + path.string() + ": " + error.message() + '.');
    std::vector<std::uint16_t> ids(bytes / 2);
    std::ifstream file(path, std::ios::binary);
    if (bytes % 2 != 0 ||
        !file.read(reinterpret_cast<char*>(ids.data()), static_cast<std::streamsize>(bytes)))
      throw std::runtime_error("cannot read " + path.string() +
                               " as 16-bit ids. Check that it is whole, or give a .npy.");
    constexpr std::ptrdiff_t header = 512;  // llm.c's, which starts with this number.
    if (ids.size() >= header && ids[0] + 65536U * ids[1] == 20240520)
      ids.erase(ids.begin(), ids.begin() + header);
    bool looks_wider = ids.size() >= 16;
    for (std::size_t i = 1; looks_wider && i < ids.size(); i += 2) looks_wider = ids[i] == 0;
    if (looks_wider)
      throw std::runtime_error(
          "every second id of " + path.string() +
          " is 0, so it seems to hold wider numbers. Save them as uint16, or as a .npy.");
    return {ids.begin(), ids.end()};
  }

  std::vector<std::int32_t> ids_;
};

}  // namespace gpt
