#pragma once

// Where the tokens of each sequence lie: in a batch, packed end to end, or in pages.

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "safednn/reference/operands.hpp"

namespace safednn::detail {

class HostSequences {
 public:
  using Indices = std::optional<HostTensor<std::int32_t>>;

  /// An operand, and whether the spec has it.
  struct Given {
    const Indices& values;
    bool expected;
  };

  /// For a row-major `tensor` (B, H, S, ...), whose rows are those of `side`: "query" or "key".
  /// Throws `InvalidArgument` for a value that is out of range.
  HostSequences(const std::string& side, std::int64_t count, const Shape& tensor, Given lengths,
                Given offsets, const Indices& pages = {}, const std::optional<Layout>& table = {})
      : tensor_(tensor),
        pages_(optional_values("pages", pages, table)),
        columns_(table ? table->shape()[1] : 1) {
    const std::string of_lengths = side + "_lengths", of_offsets = side + "_offsets";
    const auto read = [](const std::string& name, const Given& given, std::int64_t size) {
      return optional_values(name.c_str(), given.values,
                             given.expected ? std::optional(Layout{size}) : std::nullopt);
    };
    const std::vector<double> starts = read(of_offsets, offsets, count + 1),
                              used = read(of_lengths, lengths, count);
    std::int64_t first = starts.empty() ? 0 : within(of_offsets, starts[0], 0, 0, 0);
    for (std::size_t i = 0; i < static_cast<std::size_t>(count); ++i) {
      const std::int64_t end = starts.empty()
                                   ? columns_ * tensor[2]
                                   : within(of_offsets, starts[i + 1], i, first, tensor[2]);
      all_.push_back(
          {first, used.empty() ? end - first : within(of_lengths, used[i], i, 0, end - first)});
      if (!starts.empty()) first = end;
    }
    is_packed_ = offsets.expected;
  }

  [[nodiscard]] std::int64_t length(std::int64_t sequence) const {
    return all_[static_cast<std::size_t>(sequence)].length;
  }

  /// Among all the rows of the tensor.
  [[nodiscard]] std::size_t row(std::int64_t sequence, std::int64_t head,
                                std::int64_t position) const {
    const auto i = static_cast<std::size_t>(sequence);
    std::int64_t outer = is_packed_ ? 0 : sequence;
    if (!pages_.empty()) {
      const auto entry = static_cast<std::size_t>(sequence * columns_ + position / tensor_[2]);
      outer = within("pages", pages_[entry], i, 0, tensor_[0] - 1);
    }
    return static_cast<std::size_t>((outer * tensor_[1] + head) * tensor_[2] + all_[i].first +
                                    position % tensor_[2]);
  }

 private:
  struct Sequence {
    std::int64_t first, length;
  };

  static std::int64_t within(const std::string& name, double given, std::size_t sequence,
                             std::int64_t least, std::int64_t most) {
    const auto value = static_cast<std::int64_t>(given);
    require(value >= least && value <= most, [&] {
      return message("reference: ", name, " holds ", value, " for sequence ", sequence,
                     ". Give a value from ", least, " to ", most, '.');
    });
    return value;
  }

  Shape tensor_;
  std::vector<double> pages_;
  std::int64_t columns_;
  std::vector<Sequence> all_;
  bool is_packed_;
};

}  // namespace safednn::detail
