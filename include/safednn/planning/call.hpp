#pragma once

#include <cstdint>

namespace safednn::detail {

/// The calls that an operation can have. Each is one member function of the built operation.
enum class Call : std::uint8_t {
  forward,
  forward_saving,    ///< Forward, with a `Saved`.
  forward_backward,  ///< A loss and its gradient at once.
  backward,
  backward_from_output,
  backward_activation,
  backward_data,
  backward_filter,
  backward_weight,
  backward_bias,
  backward_left,
  backward_right,
  backward_grid,
  step
};

/// Plan caches and policies hold these.
inline const char* call_name(Call call) noexcept {
  switch (call) {
    case Call::forward: return "forward";
    case Call::forward_saving: return "forward (saving)";
    case Call::forward_backward: return "forward and backward";
    case Call::backward: return "backward";
    case Call::backward_from_output: return "backward_from_output";
    case Call::backward_activation: return "backward_activation";
    case Call::backward_data: return "backward_data";
    case Call::backward_filter: return "backward_filter";
    case Call::backward_weight: return "backward_weight";
    case Call::backward_bias: return "backward_bias";
    case Call::backward_left: return "backward_left";
    case Call::backward_right: return "backward_right";
    case Call::backward_grid: return "backward_grid";
    case Call::step: break;
  }
  return "step";
}

/// A call, and which of its gradients are marked with `sd::accumulate`. Each has a plan.
struct CallVariant {
  Call call;
  bool adds_to_first = false;
  bool adds_to_others = false;  ///< Those of the parameters, after the input's.

  friend bool operator==(const CallVariant& a, const CallVariant& b) noexcept {
    return a.call == b.call && a.adds_to_first == b.adds_to_first &&
           a.adds_to_others == b.adds_to_others;
  }
};

}  // namespace safednn::detail
