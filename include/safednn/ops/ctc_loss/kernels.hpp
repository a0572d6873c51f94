#pragma once

// Graves's recursions. Their logarithms grow with the frames, so they are kept in double.

#include <cstdint>
#include <optional>
#include <string>

#include "safednn/detail/jit/kernel_call.hpp"

namespace safednn::detail {

struct CtcPass {
  TensorRef x, labels, lengths, label_lengths;
  std::int64_t blank;
  TensorRef normalizers;  ///< (B, frames, 1): the log of each frame's sum of exponentials.
  TensorRef paths;        ///< (1 or 2, B, frames, 2 L + 1): forward, and perhaps backward.
  TensorRef losses;       ///< (B).
};

inline constexpr const char* ctc_source = R"cuda(
#define IMPOSSIBLE double(-__int_as_float(0x7f800000))
#define NOT_A_NUMBER __int_as_float(0x7fffffff)

  // Its states are the labels, with a blank before, between and after them.
  struct Sequence {
    const Arguments& a;
    index batch;
    index frames = min(max(index(a.lengths[batch]), index(0)), index(a.frames));
    index labels = min(max(index(a.label_lengths[batch]), index(0)), index(a.most_labels));
    index states = 2 * labels + 1;

    int64_t class_of(index state) const {
      return state % 2 == 0 ? a.blank
                            : a.labels[batch * a.labels_stride[0] + state / 2 * a.labels_stride[1]];
    }
    double log_probability(index frame, index which) const {
      const auto logit =
          widen(a.x[batch * a.x_stride[0] + frame * a.x_stride[1] + which * a.x_stride[2]]);
      return double(logit) - a.normalizers[batch * index(a.frames) + frame];
    }
    double* paths(index direction, index frame) const {
      return a.paths + direction * a.paths_stride[0] + batch * a.paths_stride[1] +
             frame * a.paths_stride[2];
    }
  };
)cuda";

/// A block takes one direction of one sequence. Backward is forward with both axes mirrored.
inline constexpr const char* ctc_paths_source = R"cuda(
  double log_sum(double x, double y) {
    return x == IMPOSSIBLE && y == IMPOSSIBLE ? x : (x > y ? x : y) + log1p(exp(-fabs(x - y)));
  }

  void kernel(const Arguments& a) {
    const Sequence s{a, index(blockIdx.x)};
    const bool backward = blockIdx.y == 1, reports = !backward && threadIdx.x == 0;
    bool wrong =
        reports &&
        !(in_range(a, "a CTC loss's lengths", a.lengths[s.batch], 0, a.frames) &&
          in_range(a, "a CTC loss's label_lengths", a.label_lengths[s.batch], 0, a.most_labels));
    for (index label = threadIdx.x; label < s.labels; label += THREADS) {
      const int64_t which = s.class_of(2 * label + 1);
      const char* const name = which == a.blank
                                   ? "a CTC loss's labels (it is the blank, which is no label)"
                                   : "a CTC loss's labels";
      wrong = wrong || !in_range(a, name, which, 0, a.classes - 1, which != a.blank);
    }
    if (__syncthreads_or(wrong)) {
      if (reports) a.losses[s.batch] = NOT_A_NUMBER;
      return;
    }
    const double* earlier = nullptr;
    const index back = backward ? 1 : -1;
    for (index step = 0; step < s.frames; ++step) {
      const index frame = backward ? s.frames - 1 - step : step;
      double* const now = s.paths(backward, frame);
      for (index along = threadIdx.x; along < s.states; along += THREADS) {
        const index state = backward ? s.states - 1 - along : along;
        double sum = step > 0 ? earlier[state] : along < 2 ? 0 : IMPOSSIBLE;
        if (step > 0 && along > 0) sum = log_sum(sum, earlier[state + back]);
        if (step > 0 && along > 1 && s.class_of(state) != s.class_of(state + 2 * back))
          sum = log_sum(sum, earlier[state + 2 * back]);
        now[state] = sum + s.log_probability(frame, s.class_of(state));
      }
      earlier = now;
      __syncthreads();
    }
    if (!reports) return;
    if (s.frames == 0) {
      a.losses[s.batch] = s.labels == 0 ? 0 : -IMPOSSIBLE;
    } else {
      a.losses[s.batch] =
          -log_sum(earlier[s.states - 1], s.labels > 0 ? earlier[s.states - 2] : IMPOSSIBLE);
    }
  }
)cuda";

/// A block takes one frame. Each class is summed by the thread of its first state, in order.
inline constexpr const char* ctc_gradient_source = R"cuda(
  void kernel(const Arguments& a) {
    const Sequence s{a, index(blockIdx.x) / index(a.frames)};
    const index frame = index(blockIdx.x) % index(a.frames);
    const double loss = a.losses[s.batch], scale = a.scale * d_loss(a, s.batch);
    T* const dx = a.dx + s.batch * a.dx_stride[0] + frame * a.dx_stride[1];
    const bool counts = frame < s.frames && loss != -IMPOSSIBLE, spoiled = counts && loss != loss;
    const auto state_of = [&](index label) { return label == s.labels ? 0 : 2 * label + 1; };

    // dx may be the logits.
    double* const kept = a.kept + index(blockIdx.x) * index(a.kept_pitch);
    for (index label = threadIdx.x; counts && !spoiled && label <= s.labels; label += THREADS)
      kept[label] = s.log_probability(frame, s.class_of(state_of(label)));
    __syncthreads();
    for (index which = threadIdx.x; which < index(a.classes); which += THREADS) {
      dx[which * a.dx_stride[2]] = narrow<T>(spoiled  ? loss
                                             : counts ? scale * exp(s.log_probability(frame, which))
                                                      : 0.0);
    }
    __syncthreads();
    if (!counts || spoiled) return;
    for (index label = threadIdx.x; label <= s.labels; label += THREADS) {
      const index own = state_of(label);
      const int64_t which = s.class_of(own);
      const double emitted = kept[label];
      bool is_first = emitted != IMPOSSIBLE;
      double share = 0;
      for (index state = own % 2; is_first && state < s.states; state += 2) {
        if (s.class_of(state) != which) continue;
        is_first = state >= own;
        share += exp(s.paths(0, frame)[state] + s.paths(1, frame)[state] - emitted + loss);
      }
      if (is_first) dx[which * a.dx_stride[2]] = narrow<T>(scale * (exp(emitted) - share));
    }
  }
)cuda";

inline KernelCall ctc_kernel(const char* name, const char* body, const CtcPass& pass) {
  KernelCall call(name, std::string(ctc_source) + body);
  call.define(message("using T = ", pass.x.type, ';'));
  call.strided("x", pass.x);
  call.strided("labels", pass.labels);
  call.strided("paths", pass.paths);
  call.tensor("lengths", pass.lengths);
  call.tensor("label_lengths", pass.label_lengths);
  call.tensor("normalizers", pass.normalizers);
  call.tensor("losses", pass.losses);
  call.index_argument("frames", pass.x.shape()[1]);
  call.index_argument("classes", pass.x.shape()[2]);
  call.index_argument("most_labels", pass.labels.shape()[1]);
  call.index_argument("blank", pass.blank);
  return call;
}

inline KernelCall ctc_paths_kernel(const CtcPass& pass) {
  KernelCall call = ctc_kernel("ctc_paths", ctc_paths_source, pass);
  call.checks_values();
  call.set_blocks(pass.x.shape()[0], pass.paths.shape()[0]);
  call.set_work(100 * counted(pass.x.shape()[1]), counted(pass.x.shape()[1]));
  return call;
}

/// Overwrites `dx`, with zeros past each sequence's length.
inline KernelCall ctc_gradient_kernel(const CtcPass& pass, double scale,
                                      const std::optional<TensorRef>& d_loss, const TensorRef& kept,
                                      const TensorRef& dx) {
  KernelCall call = ctc_kernel("ctc_gradient", ctc_gradient_source, pass);
  call.strided("dx", dx);
  call.tensor("kept", kept);
  call.index_argument("kept_pitch", kept.shape()[2]);
  call.real("scale", scale);
  if (d_loss) call.strided("d_loss", d_loss->broadcast_to(pass.losses.shape()));
  call.define(message("double d_loss(const Arguments& a, index batch) { return ",
                      d_loss ? "a.d_loss[batch * a.d_loss_stride[0]]" : "1", "; }"));
  call.set_blocks(pass.x.shape()[0] * pass.x.shape()[1]);
  return call;
}

}  // namespace safednn::detail
