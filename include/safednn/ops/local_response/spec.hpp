#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <ostream>

#include "safednn/specs/window_spec.hpp"

namespace safednn {
namespace detail {

struct LocalResponseArguments : UnaryArguments {
  std::optional<std::int64_t> size;
  double alpha = 1e-4;
  double beta = 0.75;
  double offset = 1;

  [[nodiscard]] static const char* name() noexcept { return "local_response_norm"; }
};

}  // namespace detail

/// A validated `y = x / (offset + alpha / size * sum of x^2 over size channels)^beta`, as in ONNX
/// and cuDNN: an even window has one more channel after its own than before. Made by
/// `local_response_norm<T>()...spec()`.
class LocalResponseSpec : public detail::UnarySpec {
 public:
  LocalResponseSpec(DataType type, const detail::LocalResponseArguments& arguments)
      : UnarySpec(type, arguments),
        size_(detail::positive("size", detail::given(arguments.size, "size"))),
        alpha_(detail::within("alpha", arguments.alpha, 0)),
        beta_(detail::within("beta", arguments.beta, 0)),
        offset_(detail::within("offset", arguments.offset, std::numeric_limits<float>::min())) {
    detail::require_image(input().shape());
    detail::require_filled("input", input().shape(), 1);
    place_output(arguments, input().dense());
  }

  [[nodiscard]] std::int64_t size() const noexcept { return size_; }
  [[nodiscard]] std::int64_t channels_before() const noexcept { return (size_ - 1) / 2; }
  [[nodiscard]] std::int64_t channels_after() const noexcept { return size_ / 2; }
  [[nodiscard]] double alpha() const noexcept { return alpha_; }
  [[nodiscard]] double beta() const noexcept { return beta_; }
  [[nodiscard]] double offset() const noexcept { return offset_; }

  friend std::ostream& operator<<(std::ostream& out, const LocalResponseSpec& spec) {
    return out << spec.describe("local_response_norm", "") << ", size " << spec.size_ << ", alpha "
               << spec.alpha_ << ", beta " << spec.beta_ << ", offset " << spec.offset_;
  }

 private:
  std::int64_t size_;
  double alpha_, beta_, offset_;
};

}  // namespace safednn
