#include "safednn/detail/core/byte_set.hpp"

#include <numeric>
#include <random>
#include <vector>

#include "support/catch.hpp"

namespace byte_set_test {

namespace sd = safednn;
using sd::detail::ByteSet;
using sd::detail::Region;

struct Part {
  std::int64_t offset;
  sd::Layout layout;

  [[nodiscard]] Region region() const { return {4 * offset, layout, 4}; }
};

/// A slice, with steps, of 240 elements seen in one of several shapes.
Part any_part(std::mt19937& random) {
  const std::vector<sd::Shape> shapes{{240}, {12, 20}, {4, 3, 20}, {2, 6, 4, 5}, {4, 60}};
  const sd::Layout whole = shapes[random() % shapes.size()];
  const auto below = [&](std::int64_t end) { return static_cast<std::int64_t>(random()) % end; };
  sd::Integers extents = whole.shape().extents();
  sd::Integers strides = whole.strides();
  std::int64_t offset = 0;
  for (std::size_t axis = 0; axis < whole.rank(); ++axis) {
    if (below(2) == 0) continue;
    const std::int64_t begin = below(extents[axis]);
    const std::int64_t step = below(4) == 0 ? 2 : 1;
    offset += begin * strides[axis];
    extents[axis] = 1 + below((extents[axis] - begin - 1) / step + 1);
    strides[axis] *= step;
  }
  return {offset, sd::Layout::strided(sd::Shape(extents), strides)};
}

TEST_CASE("a set of strided regions covers exactly what a bitmap of them does") {
  std::mt19937 random(1);
  int covered = 0;
  int missed = 0;
  for (int round = 0; round < 2000; ++round) {
    ByteSet set;
    std::vector<bool> bitmap(240);
    for (int step = 0; step < 12; ++step) {
      const Part written = any_part(random);
      set.add(written.region());
      sd::detail::for_each_offset(written.layout, [&](std::size_t at) {
        bitmap[static_cast<std::size_t>(written.offset) + at] = true;
      });
      const Part read = any_part(random);
      bool all = true;
      bool some = false;
      sd::detail::for_each_offset(read.layout, [&](std::size_t at) {
        const bool is_set = bitmap[static_cast<std::size_t>(read.offset) + at];
        all = all && is_set;
        some = some || is_set;
      });
      if (set.covers(read.region()) != all || set.meets(read.region()) != some)
        FAIL("round " << round << ", step " << step << ": " << read.layout << " at "
                      << read.offset);
      ++(all ? covered : missed);
    }
  }
  CHECK(covered > 3000);
  CHECK(missed > 3000);
}

TEST_CASE("interleaved thirds of a large tensor make one range, once all are there") {
  const sd::Layout third = sd::Layout::strided({1 << 28, 64}, {192, 1});
  const Region whole(0, {1 << 28, 192}, 2);
  ByteSet set;
  set.add(Region(0, third, 2));
  set.add(Region(256, third, 2));
  CHECK_FALSE(set.covers(whole));
  set.add(Region(128, third, 2));
  CHECK(set.end_of_range(0) == whole.hull().end);
}

TEST_CASE("a cache that grows by a row at a time stays exact") {
  const auto rows = [](std::int64_t first, std::int64_t count) {
    return Region(first * 128, sd::Layout::strided({32, count, 64}, {100'000 * 64, 64, 1}), 2);
  };
  ByteSet set;
  for (std::int64_t row = 0; row < 50'000; ++row) set.add(rows(row, 1));
  CHECK(set.covers(rows(0, 50'000)));
  CHECK_FALSE(set.covers(rows(0, 50'001)));
}

}  // namespace byte_set_test
