#pragma once

// A graph's constants on the host. They stay in the type in which they came, and are converted a
// block at a time, so that building needs little more memory than they take.

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <functional>
#include <gsl/span>
#include <memory>
#include <numeric>
#include <type_traits>
#include <utility>
#include <vector>

#include "safednn/core/function_ref.hpp"
#include "safednn/core/host_tensor.hpp"
#include "safednn/core/layout.hpp"
#include "safednn/core/narrowing.hpp"

namespace safednn::detail {

/// As `element_cast`, but several times as fast for a result that is a normal number.
inline half to_half(float value) noexcept {
  std::uint32_t bits = 0;
  std::memcpy(&bits, &value, sizeof bits);
  constexpr std::uint32_t least = 113U << 23U, end = 143U << 23U, bias = 112U << 23U;
  const std::uint32_t size = bits & 0x7fffffffU;
  if (size - least >= end - least) return element_cast<half>(value);
  const std::uint32_t rounded = (size - bias + 0xfffU + (size >> 13U & 1U)) >> 13U;
  return __half_raw{static_cast<std::uint16_t>(rounded | (bits >> 16U & 0x8000U))};
}

/// Values that never change.
struct ConstantSource {
  DataType type;
  std::int64_t count;
  std::shared_ptr<const void> stored;  ///< At any alignment.
  std::function<std::shared_ptr<const void>()>
      make{};  ///< Or else this makes them for each reader.
};

/// A view of a source.
struct HostConstant {
  std::shared_ptr<const ConstantSource> source;
  Layout view;
  std::int64_t offset = 0;

  [[nodiscard]] static HostConstant stored(DataType type, const Layout& layout,
                                           std::shared_ptr<const void> values) {
    return {std::make_shared<const ConstantSource>(
                ConstantSource{type, layout.span(), std::move(values)}),
            layout};
  }

  /// `values`, rounded to `type`, and laid out as `layout`.
  [[nodiscard]] static HostConstant of(const HostTensor<double>& values, DataType type,
                                       const Layout& layout) {
    return with_element_type(type, [&](auto zero) {
      std::vector<decltype(zero)> all(static_cast<std::size_t>(layout.span()), zero);
      const double* next = values.values().data();
      for_each_offset(layout,
                      [&](std::size_t at) { all[at] = saturating_cast<decltype(zero)>(*next++); });
      return stored(type, layout, shared(std::move(all)));
    });
  }

  /// One that takes no memory while nothing reads it.
  [[nodiscard]] static HostConstant computed(const Shape& shape,
                                             std::function<HostTensor<double>()> values) {
    const auto make = [values = std::move(values)] { return shared(values().values()); };
    return {std::make_shared<const ConstantSource>(
                ConstantSource{DataType::float64, shape.element_count(), nullptr, make}),
            shape};
  }

  template <class T>
  [[nodiscard]] static std::shared_ptr<const void> shared(std::vector<T> values) {
    const auto owner = std::make_shared<const std::vector<T>>(std::move(values));
    return {owner, owner->data()};
  }

  /// Gives `take` the elements in row-major order, as `T`, which must hold them.
  template <class T>
  void for_each_block(FunctionRef<void(gsl::span<const T>)> take) const {
    if (source->type == data_type_of<T>) return read<T>(take);
    if constexpr (is_floating_point(data_type_of<T>)) {
      if (source->type == DataType::float32) return read<float>(take);  // As most weights are.
    }
    if constexpr (std::is_same_v<T, double>) {
      with_element_type(source->type, [&](auto zero) { read<decltype(zero)>(take); });
    } else {
      std::vector<T> narrow;
      for_each_block<double>([&](gsl::span<const double> wide) {
        narrow.resize(wide.size());
        std::transform(wide.begin(), wide.end(), narrow.begin(), element_cast<T, double>);
        take(narrow);
      });
    }
  }

  [[nodiscard]] HostTensor<double> values() const {
    std::vector<double> all;
    all.reserve(static_cast<std::size_t>(view.element_count()));
    for_each_block<double>(
        [&](gsl::span<const double> block) { all.insert(all.end(), block.begin(), block.end()); });
    return {view.shape(), std::move(all)};
  }

  /// The largest magnitude that is finite.
  [[nodiscard]] double largest() const {
    std::uint64_t most = 0;
    for_each_block<double>([&](gsl::span<const double> block) {
      const auto larger = [](std::uint64_t bits, double value) {
        return std::max(bits, is_finite(value) ? magnitude_bits(value) : 0);
      };
      most = std::accumulate(block.data(), block.data() + block.size(), most, larger);
    });
    double value = 0;
    std::memcpy(&value, &most, sizeof value);
    return value;
  }

 private:
  template <class Stored, class T>
  void read(FunctionRef<void(gsl::span<const T>)> take) const {
    if (view.shape().empty()) return;
    const std::shared_ptr<const void> all = source->make ? source->make() : source->stored;
    const auto* const first =
        static_cast<const std::byte*>(all.get()) + offset * Integer(sizeof(Stored));
    const Layout rows = view.is_packed() ? Layout{view.element_count()} : view;
    const std::int64_t length = rows.shape()[rows.rank() - 1],
                       step = rows.strides()[rows.rank() - 1];
    std::vector<T> block(
        static_cast<std::size_t>(std::min<std::int64_t>(view.element_count(), 2048)));
    T *next = block.data(), *const end = next + block.size();
    for_each_offset(Layout::strided(rows.shape().with(rows.rank() - 1, 1), rows.strides()),
                    [&](std::size_t row) {
                      const std::byte* const from = first + row * sizeof(Stored);
                      for (std::int64_t done = 0; done < length;) {
                        const std::int64_t count = std::min(length - done, end - next);
                        convert<Stored>(from + done * step * Integer(sizeof(Stored)), step, count,
                                        next);
                        done += count;
                        if ((next += count) < end) continue;
                        take(block);
                        next = block.data();
                      }
                    });
    take({block.data(), next});
  }

  template <class Stored, class T>
  static void convert(const std::byte* from, std::int64_t step, std::int64_t count,
                      T* to) noexcept {
    for (std::int64_t i = 0; i < count; ++i) {
      Stored value;
      std::memcpy(static_cast<void*>(&value), from + i * step * std::int64_t{sizeof value},
                  sizeof value);
      if constexpr (std::is_same_v<Stored, float> && std::is_same_v<T, half>) {
        to[i] = to_half(value);
      } else {
        to[i] = element_cast<T>(value);
      }
    }
  }
};

/// The host is soon done with this many.
inline constexpr std::int64_t few_elements = 1 << 16;

/// From here on, a double cannot hold every whole number.
inline constexpr double first_inexact_integer = 0x1p53;

/// Whether `type` keeps values of up to this magnitude: they neither overflow nor all lose digits.
inline bool is_in_range(DataType type, double largest) {
  constexpr double least_normal_half = 0x1p-14;
  return type == DataType::float16
             ? largest == 0 || (largest >= least_normal_half && can_hold(type, largest))
             : !is_floating_point(type) || can_hold(type, largest);
}

}  // namespace safednn::detail
