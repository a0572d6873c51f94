#pragma once

// A picture as timm prepares it for its a1_in1k weights.

#include <algorithm>
#include <array>
#include <cmath>
#include <memory>
#include <safednn/safednn.hpp>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#ifndef __clang_analyzer__
#define STB_IMAGE_IMPLEMENTATION
#endif
#include <stb_image.h>

namespace resnet {

inline constexpr int side = 224;

using Taps = std::vector<std::pair<int, double>>;  // Pixels, and their weights.

/// For each of the middle `side` pixels of an axis that is resized `from` one length `to` another.
/// The filter is bicubic, and widens when it shrinks.
inline std::vector<Taps> taps_along(int from, double to) {
  const double step = from / to, width = std::max(step, 1.0);
  std::vector<Taps> all(side);
  double middle = (std::nearbyint((to - side) / 2) + 0.5) * step;
  for (Taps& taps : all) {
    double total = 0;
    const int end = std::min(from, static_cast<int>(std::lround(middle + 2 * width)));
    for (int i = std::max(0, static_cast<int>(std::lround(middle - 2 * width))); i < end; ++i) {
      const double d = std::abs(i + 0.5 - middle) / width;
      taps.emplace_back(i, d < 1 ? (1.5 * d - 2.5) * d * d + 1 : ((2.5 - d / 2) * d - 4) * d + 2);
      total += taps.back().second;
    }
    for (auto& tap : taps) tap.second /= total;
    middle += step;
  }
  return all;
}

/// The middle of a JPEG, PNG, BMP or PPM file, as a normalised (1, 3, 224, 224).
inline safednn::HostTensor<float> load_image(const std::string& path) {
  int width = 0, height = 0, channels = 0;
  const std::unique_ptr<stbi_uc, void (*)(void*)> pixels(
      stbi_load(path.c_str(), &width, &height, &channels, 3), stbi_image_free);
  if (!pixels || width == 0 || height == 0)
    throw std::runtime_error("cannot read the image " + path + ": " +
                             (pixels ? "it is empty" : stbi_failure_reason()));

  const double shorter = std::min(width, height), resized = std::floor(side / 0.95);
  const auto rows = taps_along(height, std::floor(height * resized / shorter));
  const auto columns = taps_along(width, std::floor(width * resized / shorter));
  constexpr std::array mean{0.485, 0.456, 0.406}, deviation{0.229, 0.224, 0.225};
  std::vector<float> values;
  for (std::size_t c = 0; c < 3; ++c) {
    for (const Taps& row : rows) {
      for (const Taps& column : columns) {
        double sum = 0;
        for (const auto& [y, of_row] : row) {
          const stbi_uc* const line = pixels.get() + std::ptrdiff_t{3} * y * width + c;
          for (const auto& [x, of_column] : column)
            sum += of_row * of_column * line[std::ptrdiff_t{3} * x];
        }
        const double level = std::clamp(sum / 255, 0.0, 1.0);
        values.push_back(static_cast<float>((level - mean.at(c)) / deviation.at(c)));
      }
    }
  }
  return {{1, 3, side, side}, std::move(values)};
}

}  // namespace resnet
