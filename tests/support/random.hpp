#pragma once

// Seeded random values and layouts, and the sweeps that are made of them.

#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdint>
#include <cstdlib>
#include <functional>
#include <initializer_list>
#include <random>
#include <string>
#include <vector>

#include "safednn/safednn.hpp"
#include "support/catch.hpp"

namespace sd = safednn;

namespace test {

using sd::with_float_type;

inline sd::HostTensor<double> rounded_to(sd::DataType type, const sd::HostTensor<double>& values) {
  return with_float_type(
      type, [&](auto zero) { return values.as<decltype(zero)>().template as<double>(); });
}

/// Draws the same numbers with every standard library.
class Random {
 public:
  explicit Random(std::uint64_t seed = 1) : engine_(seed), seed_(seed) {}

  /// In a sweep, the number of the problem that this generator is for.
  [[nodiscard]] std::size_t problem() const { return static_cast<std::uint32_t>(seed_); }

  std::int64_t between(std::int64_t least, std::int64_t most) {
    return least +
           static_cast<std::int64_t>(engine_() % static_cast<std::uint64_t>(most - least + 1));
  }
  bool one_in(std::int64_t n) { return between(1, n) == 1; }

  template <class T>
  T pick(std::initializer_list<T> options) {
    return options.begin()[between(0, static_cast<std::int64_t>(options.size()) - 1)];
  }

  sd::DataType float_type() {
    return pick({sd::DataType::float16, sd::DataType::bfloat16, sd::DataType::float32,
                 sd::DataType::float64});
  }

  /// From -1 to 1, and exact in `type`.
  sd::HostTensor<double> values(const sd::Shape& shape, sd::DataType type) {
    sd::HostTensor<double> result(shape);
    for (double& value : result.values())
      value = static_cast<double>(engine_() >> 11) * 0x1p-52 - 1;
    return rounded_to(type, result);
  }

  template <class T>
  sd::HostTensor<T> integers(const sd::Shape& shape, std::int64_t least, std::int64_t most) {
    sd::HostTensor<T> result(shape);
    for (T& value : result.values()) value = static_cast<T>(between(least, most));
    return result;
  }

  template <class T>
  sd::HostTensor<T> tensor(const sd::Shape& shape) {
    return values(shape, sd::data_type_of<T>).template as<T>();
  }

  /// The axes in any order, with gaps between them, and perhaps broadcast.
  sd::Layout any_strides(const sd::Shape& shape, bool may_broadcast) {
    std::vector<std::size_t> order;
    const bool shuffled = one_in(2);
    for (std::size_t axis = 0; axis < shape.rank(); ++axis) {
      order.insert(order.begin() + (shuffled ? between(0, sd::Integer(axis)) : 0), axis);
    }
    sd::Integers strides = shape.extents();
    std::int64_t stride = one_in(8) ? 2 : 1;
    for (const std::size_t axis : order) {
      const bool broadcast = may_broadcast && one_in(6);
      strides[axis] = broadcast ? 0 : stride;
      if (shape[axis] == 1) strides[axis] = between(0, 1000);  // Must never matter.
      if (!broadcast)
        stride = stride * std::max<std::int64_t>(shape[axis], 1) + (one_in(3) ? pick({1, 8}) : 0);
    }
    return sd::Layout::strided(shape, strides);
  }

 private:
  std::mt19937_64 engine_;
  std::uint64_t seed_;
};

inline std::uint64_t from_environment(const char* name, std::uint64_t usual) {
  const char* const text = std::getenv(name);  // NOLINT(concurrency-mt-unsafe)
  return text != nullptr ? std::stoull(text) : usual;
}

/// Aborts a scope that takes too long. Catch2 then prints the messages that are in force, which
/// tell where it hung.
class Watchdog {
 public:
  explicit Watchdog(unsigned seconds) {
    static_cast<void>(std::signal(SIGALRM, [](int) { std::abort(); }));
    ::alarm(seconds);
  }
  Watchdog(const Watchdog&) = delete;
  Watchdog& operator=(const Watchdog&) = delete;
  ~Watchdog() { ::alarm(0); }
};

/// Calls `check` for this process's share of the problems, each with a generator of its own, so
/// that a problem depends only on the seed and its number.
inline void sweep(std::uint64_t usual_size, const std::function<void(Random&)>& check,
                  bool resizable = true) {
  const std::uint64_t size =
      resizable ? from_environment("SAFEDNN_SWEEP_SIZE", usual_size) : usual_size;
  const std::uint64_t seed = from_environment("SAFEDNN_SWEEP_SEED", 1);
  const std::uint64_t limit = from_environment("SAFEDNN_SWEEP_TIMEOUT", 120);
  const char* const variable = std::getenv("SAFEDNN_SHARD");  // NOLINT(concurrency-mt-unsafe)
  const std::string shard = variable != nullptr ? variable : "0/1";
  const std::uint64_t shards = std::stoull(shard.substr(shard.find('/') + 1));
  for (std::uint64_t number = std::stoull(shard); number < size; number += shards) {
    INFO("seed " << seed << ", problem " << number << ", which is aborted after " << limit << " s");
    const Watchdog watchdog(static_cast<unsigned>(limit));
    Random random(seed << 32 | number);
    REQUIRE_NOTHROW(check(random));  // After a CUDA error, every later problem would fail too.
  }
}

}  // namespace test
