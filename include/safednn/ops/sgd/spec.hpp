#pragma once

#include <ostream>

#include "safednn/ops/dropout/spec.hpp"
#include "safednn/specs/optimizer.hpp"

namespace safednn {
namespace detail {

struct SgdArguments : OptimizerArguments, RandomArguments {
  double momentum = 0;
  bool nesterov = false;

  [[nodiscard]] static const char* name() noexcept { return "sgd"; }
};

template <>
inline constexpr std::string_view tag_of<SgdArguments> = "sgd";

}  // namespace detail

/// A validated step of PyTorch's SGD. With `g = gradient_scale * gradient + weight_decay * w`, the
/// velocity becomes `momentum * velocity + g`, and `w` moves against it by the learning rate; or
/// with Nesterov's rule, against `g + momentum * velocity`. Made by `sgd<T>()...spec()`.
class SgdSpec : public detail::OptimizerSpec {
 public:
  SgdSpec(DataType type, const detail::SgdArguments& arguments)
      : OptimizerSpec(type, arguments, /*usual_decay=*/0),
        momentum_(detail::within("momentum", arguments.momentum, 0, 1)),
        nesterov_(arguments.nesterov) {
    detail::require(!nesterov_ || momentum_ > 0, [] {
      return "nesterov() needs a momentum. Call .momentum(0.9), or leave it out.";
    });
  }

  [[nodiscard]] double momentum() const noexcept { return momentum_; }
  [[nodiscard]] bool is_nesterov() const noexcept { return nesterov_; }

  friend std::ostream& operator<<(std::ostream& out, const SgdSpec& spec) {
    spec.print_start(out, "sgd");
    out << ", momentum " << spec.momentum_ << (spec.nesterov_ ? " (Nesterov)" : "");
    spec.print_end(out);
    return out;
  }

 private:
  double momentum_;
  bool nesterov_;
};

}  // namespace safednn
