#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <numeric>
#include <optional>
#include <safednn/ops/multi_head_attention/routes.hpp>
#include <vector>

#include "ops/against_reference.hpp"

namespace test {

using sd::detail::Rows;

/// Random named operands, on the device and for the reference.
template <class T>
struct NamedOperands {
  NamedOperands(const sd::Context& gpu, const sd::Scores& scores, std::size_t alignment,
                Random& random)
      : scores_(scores) {
    if (scores.bias()) {
      const Guarded bias(gpu, sd::data_type_of<T>, *scores.bias(), alignment, random);
      extras.add(sd::bias(bias.view()));
      host.bias = bias.initial();
    }
    if (scores.mask()) add_mask(gpu, scores, random);
    if (scores.has_query_offsets())
      extras.add(sd::query_offsets(gpu.upload(*(host.query_offsets = offsets(2, random)))));
    if (scores.has_key_offsets())
      extras.add(sd::key_offsets(gpu.upload(*(host.key_offsets = offsets(3, random)))));
    if (scores.has_query_lengths())
      extras.add(sd::query_lengths(
          gpu.upload(*(host.query_lengths = lengths(2, host.query_offsets, random)))));
    if (scores.has_key_lengths())
      extras.add(
          sd::key_lengths(gpu.upload(*(host.key_lengths = lengths(3, host.key_offsets, random)))));
    if (scores.has_alibi()) {
      host.slopes = sd::alibi_slopes(scores.shape()[1]).as<double>();
      extras.add(sd::slopes(gpu.upload(host.slopes->as<float>())));
    }
    if (scores.has_sinks()) {
      host.sinks = random.values({scores.shape()[1]}, sd::DataType::bfloat16);
      for (double& sink : host.sinks->values()) sink *= 4;
      host.sinks = rounded_to(sd::data_type_of<T>, *host.sinks);
      extras.add(sd::sinks(gpu.upload(host.sinks->as<T>())));
    }
  }

  /// Deals out the pages of `cache`. Sequences share some if there are too few. An entry past its
  /// sequence's length is no page at all.
  void add_pages(const sd::Context& gpu, const sd::Shape& cache, Random& random) {
    sd::HostTensor<std::int32_t> table(scores_.pages()->shape());
    std::vector<std::int32_t> free;
    for (std::int64_t i = 0; i < table.shape().element_count(); ++i) {
      if (free.empty()) {
        free.resize(static_cast<std::size_t>(cache[0]));
        std::iota(free.begin(), free.end(), 0);
      }
      std::swap(free.back(),
                free[static_cast<std::size_t>(random.between(0, sd::Integer(free.size() - 1)))]);
      const bool is_used =
          i % table.shape()[1] * cache[2] < host.key_lengths->at({i / table.shape()[1]});
      table.values()[static_cast<std::size_t>(i)] =
          is_used ? free.back() : random.pick({-1, INT32_MAX});
      free.pop_back();
    }
    extras.add(sd::pages(gpu.upload(table, *scores_.pages())));
    host.pages = table;
  }

  /// Random values for a (B, H, S, D) or a (B, S, E), with NaN or infinity in each unused row.
  [[nodiscard]] Guarded input(const Operands& make, const sd::Layout& layout, Rows rows) const {
    if (sd::detail::overlaps_itself(layout)) return make.input(layout);
    const sd::Shape& shape = layout.shape();
    const std::int64_t size = shape[shape.rank() - 1], length = shape[shape.rank() - 2];
    std::vector<bool> unused(static_cast<std::size_t>(shape[0] * length), true);
    const sd::Shape one_head{shape[0], 1, length};
    std::optional<sd::detail::HostSequences> of_queries, of_keys;
    if (rows != Rows::keys)
      of_queries = sequences("query", one_head, host.query_lengths, host.query_offsets);
    if (rows != Rows::queries)
      of_keys = sequences("key", one_head, host.key_lengths, host.key_offsets, host.pages);
    for (std::int64_t batch = 0; batch < scores_.sequences(); ++batch) {
      const std::int64_t queries = length_of(batch, 2), keys = length_of(batch, 3);
      if (of_queries) {
        for (std::int64_t i = 0; i < queries; ++i) {
          if (!is_blind(batch, i)) unused[of_queries->row(batch, 0, i)] = false;
        }
      }
      if (of_keys) {
        for (std::int64_t i = 0; i < keys; ++i) {
          if (!is_unseen(batch, i)) unused[of_keys->row(batch, 0, i)] = false;
        }
      }
    }
    const std::int64_t heads = shape.rank() == 4 ? shape[1] : 1;
    std::int64_t next = 0;
    return make.input(layout, [&](double value) {
      const std::int64_t row = next++ / size;
      if (!unused[static_cast<std::size_t>(row / length / heads * length + row % length)])
        return value;
      return value < 0 ? std::nan("") : infinity;
    });
  }

  sd::Extras<T> extras;
  sd::reference::ScoreOperands host;

 private:
  static constexpr double infinity = std::numeric_limits<double>::infinity();

  using Indices = std::optional<sd::HostTensor<std::int32_t>>;

  /// Of the queries (axis 2) or the keys (axis 3). Some sequences are empty, and some rows spare.
  [[nodiscard]] sd::HostTensor<std::int32_t> offsets(std::size_t axis, Random& random) const {
    const std::int64_t all = scores_.shape()[axis];
    if (host.query_offsets && all == scores_.shape()[2] && random.one_in(2))
      return *host.query_offsets;
    sd::HostTensor<std::int32_t> values({scores_.sequences() + 1});
    for (auto& offset : values.values().subspan(1))
      offset = static_cast<std::int32_t>(random.one_in(5) ? all : random.between(0, all));
    std::sort(values.values().begin(), values.values().end());
    values.values().back() = static_cast<std::int32_t>(
        std::max<std::int64_t>(values.values().back(), all - random.between(0, all / 4)));
    return values;
  }

  [[nodiscard]] std::int64_t room(std::int64_t batch, std::size_t axis,
                                  const Indices& starts) const {
    return starts ? starts->at({batch + 1}) - starts->at({batch}) : scores_.shape()[axis];
  }

  [[nodiscard]] sd::HostTensor<std::int32_t> lengths(std::size_t axis, const Indices& starts,
                                                     Random& random) const {
    sd::HostTensor<std::int32_t> values({scores_.sequences()});
    std::int64_t batch = 0;
    for (auto& length : values.values()) {
      const std::int64_t most = room(batch++, axis, starts);
      length = static_cast<std::int32_t>(most == 0 || random.one_in(6)
                                             ? random.pick<std::int64_t>({0, most})
                                             : random.between(1, most));
    }
    return values;
  }

  [[nodiscard]] sd::detail::HostSequences sequences(const char* side, const sd::Shape& tensor,
                                                    const Indices& used, const Indices& starts,
                                                    const Indices& table = {}) const {
    return {side,
            scores_.sequences(),
            tensor,
            {used, used.has_value()},
            {starts, starts.has_value()},
            table,
            table ? scores_.pages() : std::nullopt};
  }

  [[nodiscard]] std::int64_t length_of(std::int64_t batch, std::size_t axis) const {
    const Indices& given = axis == 2 ? host.query_lengths : host.key_lengths;
    return given ? given->at({batch})
                 : room(batch, axis, axis == 2 ? host.query_offsets : host.key_offsets);
  }

  [[nodiscard]] sd::Scores::Range visible(std::int64_t batch, std::int64_t query) const {
    return scores_.visible(query, length_of(batch, 2), length_of(batch, 3));
  }

  [[nodiscard]] bool is_blind(std::int64_t batch, std::int64_t query) const {
    return visible(batch, query).end <= visible(batch, query).first ||
           (scores_.has_fine_mask() && mask_hides(batch, 2, query));
  }

  /// Whether the mask hides the query (axis 2) or the key (axis 3) from all others, in every head.
  [[nodiscard]] bool mask_hides(std::int64_t batch, std::size_t axis, std::int64_t position) const {
    const sd::Shape& all = scores_.shape();
    const sd::Integers strides = sd::Layout(host.mask->shape()).broadcast_to(all).strides();
    const std::size_t across = 5 - axis;
    for (std::int64_t i = 0; i < all[1] * all[across]; ++i) {
      const double value = host.mask->values()[static_cast<std::size_t>(
          batch * strides[0] + i / all[across] * strides[1] + i % all[across] * strides[across] +
          position * strides[axis])];
      if (value != (scores_.mask_type() == sd::DataType::uint8 ? 0 : -infinity)) return false;
    }
    return true;
  }

  [[nodiscard]] bool is_unseen(std::int64_t batch, std::int64_t key) const {
    if (scores_.mask() && mask_hides(batch, 3, key)) return true;
    for (std::int64_t query = 0; query < scores_.shape()[2]; ++query) {
      const sd::Scores::Range range = visible(batch, query);
      if (range.first <= key && key < range.end) return false;
    }
    return true;
  }

  /// Hides a quarter of the scores, and often its first row and its last column whole. An additive
  /// mask may do so with a finite value, which swamps that row.
  void add_mask(const sd::Context& gpu, const sd::Scores& scores, Random& random) {
    const sd::Shape& shape = scores.mask()->shape();
    const bool boolean = scores.mask_type() == sd::DataType::uint8;
    sd::HostTensor<double> mask =
        boolean ? filled<double>(shape, 1) : random.values(shape, scores.mask_type());
    std::int64_t blind = shape.element_count() > shape[shape.rank() - 1] && !random.one_in(3)
                             ? shape[shape.rank() - 1]
                             : 0;
    const double lowest = std::numeric_limits<float>::lowest();
    double hidden = boolean ? 0 : random.pick({-infinity, -1e9, lowest});
    if (hidden == -1e9 && scores.mask_type() == sd::DataType::float64) hidden = lowest;
    const std::int64_t columns = shape[shape.rank() - 1];
    const bool pads = columns > 2 && random.one_in(2);
    std::int64_t count = 0;
    for (double& value : mask.values()) {
      const bool is_last = ++count % columns == 0;
      if (blind-- > 0 || (pads && is_last) || random.one_in(4)) value = hidden;
    }
    if (!boolean) mask = rounded_to(scores.mask_type(), mask);
    host.mask = mask;
    const auto upload = [&](auto zero) {
      return sd::mask(gpu.upload(mask.as<decltype(zero)>(), *scores.mask()));
    };
    extras.add(boolean ? upload(std::uint8_t()) : with_float_type(scores.mask_type(), upload));
  }

  sd::Scores scores_;
};

}  // namespace test
