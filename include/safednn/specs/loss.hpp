#pragma once

// What the specs of the losses share.

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <ostream>

#include "safednn/specs/result_spec.hpp"

namespace safednn {

/// How the samples' losses become the output.
enum class LossTotal : std::uint8_t {
  mean,  ///< A scalar. It is 0 if no sample counts.
  sum,   ///< A scalar.
  each   ///< One for each sample. The gradient is that of their sum.
};

namespace detail {

struct LossArguments : UnaryArguments {
  std::optional<Layout> labels;
  DataType label_type = DataType::int32;
  LossTotal total = LossTotal::mean;
  double gradient_scale = 1;
  bool is_inner = false;  ///< In a graph. See the spec.
};

template <>
inline constexpr std::string_view tag_of<LossArguments> = "loss";

class LossSpec : public UnarySpec {
 public:
  [[nodiscard]] const Layout& labels() const noexcept { return labels_; }
  [[nodiscard]] DataType label_type() const noexcept { return label_type_; }
  [[nodiscard]] LossTotal total() const noexcept { return total_; }
  [[nodiscard]] double gradient_scale() const noexcept { return gradient_scale_; }

  /// Whether backward starts from a gradient of the loss, as any other operation's does.
  [[nodiscard]] bool is_inner() const noexcept { return is_inner_; }

  /// Float for 16-bit logits.
  [[nodiscard]] DataType output_type() const noexcept { return accumulator_of(type()); }

 protected:
  LossSpec(DataType type, const LossArguments& arguments, const Layout& labels, DataType label_type)
      : UnarySpec(type, arguments),
        labels_(labels),
        label_type_(label_type),
        total_(arguments.total),
        gradient_scale_(within("gradient_scale", arguments.gradient_scale, 0)),
        is_inner_(arguments.is_inner) {}

  /// For labels that are class numbers.
  LossSpec(DataType type, const LossArguments& arguments)
      : LossSpec(type, arguments, arguments.labels.value_or(Shape()), arguments.label_type) {
    static_cast<void>(given(arguments.labels, "labels"));
    require(label_type_ == DataType::int32 || label_type_ == DataType::int64 ||
                label_type_ == DataType::uint8,
            [&] {
              return message("the labels hold ", label_type_,
                             ". Give class numbers, as int32_t, int64_t or uint8_t.");
            });
  }

  void place_losses(const LossArguments& arguments, const Shape& samples) {
    place_output(arguments, total_ == LossTotal::each ? samples : Shape());
  }

  void print(std::ostream& out, const char* name) const {
    constexpr std::array totals{"mean", "sum", "each"};
    out << describe(name, message(", ", label_type_, " labels ", labels_, ", ",
                                  totals.at(static_cast<std::size_t>(total_))));
    if (gradient_scale_ != 1) out << ", gradient scale " << gradient_scale_;
  }

 private:
  Layout labels_;
  DataType label_type_;
  LossTotal total_;
  double gradient_scale_;
  bool is_inner_;
};

}  // namespace detail

}  // namespace safednn
