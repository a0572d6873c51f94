#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <ostream>

#include "safednn/specs/loss.hpp"

namespace safednn {

namespace detail {

struct CtcArguments : LossArguments {
  std::int64_t blank = 0;
  bool zero_infinity = false;

  [[nodiscard]] static const char* name() noexcept { return "ctc_loss"; }
};

}  // namespace detail

/// A validated connectionist temporal classification loss, on logits (B, frames, classes) and
/// labels (B, L). Each sequence has a length and a label length, at most those. The mean is
/// over the sequences. A length out of range, or a label that is the blank or no class, is an error
/// at the next wait for the GPU. Made by `ctc_loss<T>()...spec()`.
class CtcSpec : public detail::LossSpec {
 public:
  CtcSpec(DataType type, const detail::CtcArguments& arguments)
      : LossSpec(type, arguments),
        blank_(arguments.blank),
        zero_infinity_(arguments.zero_infinity) {
    using detail::message;
    const Shape& x = input().shape();
    const Shape& given = labels().shape();
    detail::require(x.rank() == 3 && given.rank() == 2 && given[0] == x[0], [&] {
      return message("input is ", x, " and labels ", given,
                     ", but they must be (B,frames,classes) and (B,L). Pad the labels to one "
                     "length; for frames first, give layout.permuted({1, 0, 2}).");
    });
    detail::require_filled("input", x, 1);
    detail::require_filled("labels", given, 1);
    detail::require(blank_ >= 0 && blank_ < x[2], [&] {
      return message("blank(", blank_, ") is no class of input ", x, ". Give one from 0 to ",
                     x[2] - 1, '.');
    });
    place_losses(arguments, {x[0]});
  }

  [[nodiscard]] std::int64_t blank() const noexcept { return blank_; }

  /// Labels that do not fit their frames have an infinite loss, or with this, 0. Their gradient is
  /// 0.
  [[nodiscard]] bool zeroes_infinity() const noexcept { return zero_infinity_; }

  friend std::ostream& operator<<(std::ostream& out, const CtcSpec& spec) {
    spec.print(out, "ctc_loss");
    return out << ", blank " << spec.blank_ << (spec.zero_infinity_ ? ", infinity as 0" : "");
  }

 private:
  std::int64_t blank_;
  bool zero_infinity_;
};

}  // namespace safednn
