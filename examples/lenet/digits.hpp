#pragma once

// Labelled images of 28x28 pixels: MNIST's, or drawn ones.

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <random>
#include <safednn/safednn.hpp>
#include <stdexcept>
#include <string>
#include <vector>

namespace lenet {

inline constexpr std::size_t pixels = std::size_t{28} * 28;

struct Batch {
  safednn::Tensor<float> images;
  safednn::Tensor<std::int32_t> labels;
};

struct Digits {
  std::vector<std::uint8_t> images;
  std::vector<std::uint8_t> labels;

  /// Uploads the images `which`, scaled from 0 to 1, and their labels.
  [[nodiscard]] Batch upload(const safednn::Context& gpu,
                             const std::vector<std::size_t>& which) const {
    safednn::HostTensor<float> x({which.size(), 1, 28, 28});
    safednn::HostTensor<std::int32_t> y({which.size()});
    for (std::size_t i = 0; i < which.size(); ++i) {
      y.values()[i] = labels[which[i]];
      for (std::size_t p = 0; p < pixels; ++p)
        x.values()[i * pixels + p] = static_cast<float>(images[which[i] * pixels + p]) / 255;
    }
    return {gpu.upload(x), gpu.upload(y)};
  }
};

/// The items of an IDX file of bytes: labels if `rank` is 1, and images if it is 3.
inline std::vector<std::uint8_t> read_idx(const std::filesystem::path& folder,
                                          const std::string& stem, unsigned rank) {
  const std::string suffix = "idx" + std::to_string(rank) + "-ubyte";
  std::filesystem::path path = folder / (stem + '.' + suffix);  // As some archives name it.
  if (!std::filesystem::is_regular_file(path)) path = folder / (stem + '-' + suffix);
  const auto require = [&](bool condition, const std::string& text) {
    if (!condition) throw std::runtime_error("cannot read " + path.string() + ": " + text);
  };
  std::ifstream file(path, std::ios::binary);
  require(
      file && std::filesystem::is_regular_file(path),
      std::filesystem::exists(path.string() + ".gz")
          ? "it is still compressed. Run gunzip on the .gz files."
          : "there is no such file, or it is unreadable. Give the folder of MNIST's four files.");
  const auto word = [&] {
    std::uint64_t value = 0;
    for (int i = 0; i < 4; ++i) value = value << 8U | static_cast<std::uint8_t>(file.get());
    return value;
  };
  const std::uint64_t magic = word();
  require(magic >> 16U != 0x1f8b, "it is compressed. Rename it to .gz, and run gunzip on it.");
  require(magic == 0x800 + rank,
          "it is no IDX file of bytes with " + std::to_string(rank) + " axes.");
  const std::uint64_t count = word();
  for (unsigned axis = 1; axis < rank; ++axis) require(word() == 28, "its images are not 28x28.");
  const std::uint64_t bytes = count * (rank == 1 ? 1 : pixels);
  require(file && std::filesystem::file_size(path) >= 4 + 4 * rank + bytes,
          "it is truncated. Download it again.");
  std::vector<std::uint8_t> items(bytes);
  require(
      !file.read(reinterpret_cast<char*>(items.data()), static_cast<std::streamsize>(bytes)).fail(),
      "reading failed.");
  require(
      rank != 1 || std::all_of(items.begin(), items.end(), [](int label) { return label < 10; }),
      "a label is over 9.");
  return items;
}

/// `set` is "train" or "t10k".
inline Digits read_mnist(const std::filesystem::path& folder, const std::string& set) {
  Digits digits{read_idx(folder, set + "-images", 3), read_idx(folder, set + "-labels", 1)};
  if (digits.labels.empty() || digits.images.size() != digits.labels.size() * pixels) {
    throw std::runtime_error("the " + set + " files hold " +
                             std::to_string(digits.images.size() / pixels) + " images and " +
                             std::to_string(digits.labels.size()) +
                             " labels. There must be a label for each image, and at least one.");
  }
  return digits;
}

/// Seven-segment digits of varying place, size, slant and weight, over noise.
inline Digits draw_digits(std::size_t count, unsigned seed) {
  constexpr std::array<unsigned, 10> lit{0x3f, 0x06, 0x5b, 0x4f, 0x66,
                                         0x6d, 0x7d, 0x07, 0x7f, 0x6f};
  constexpr std::array<std::array<double, 2>, 7> centres{
      {{0, -1}, {1, -0.5}, {1, 0.5}, {0, 1}, {-1, 0.5}, {-1, -0.5}, {0, 0}}};
  std::mt19937 engine(seed);
  const auto between = [&](double low, double high) {
    return low + (high - low) * static_cast<double>(engine()) * 0x1p-32;
  };
  Digits digits;
  while (digits.labels.size() < count) {
    const std::size_t label = digits.labels.emplace_back(static_cast<std::uint8_t>(engine() % 10));
    const double middle_x = between(11, 16), middle_y = between(12, 15), width = between(3, 6),
                 height = between(7, 10), slant = between(-0.2, 0.3), pen = between(1.2, 2.2);
    for (int row = 0; row < 28; ++row) {
      for (int column = 0; column < 28; ++column) {
        const double y = row - middle_y, x = column - middle_x + slant * y;
        double ink = between(0, 0.2);
        for (std::size_t s = 0; s < centres.size(); ++s) {
          const bool level = centres[s][0] == 0;
          const double dx =
              std::max(std::abs(x - centres[s][0] * width) - (level ? width : 0), 0.0);
          const double dy =
              std::max(std::abs(y - centres[s][1] * height) - (level ? 0 : height / 2), 0.0);
          if ((lit[label] >> s & 1U) != 0)
            ink = std::max(ink, std::min(pen - std::hypot(dx, dy), 1.0));
        }
        digits.images.push_back(static_cast<std::uint8_t>(255 * ink));
      }
    }
  }
  return digits;
}

}  // namespace lenet
