#pragma once

// The algorithms of cuDNN's descriptor API, and which of them a policy admits.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "safednn/descriptors/algorithms.hpp"
#include "safednn/descriptors/convolution_descriptor.hpp"
#include "safednn/descriptors/handle.hpp"
#include "safednn/detail/cudnn/errata.hpp"
#include "safednn/detail/cudnn/installation.hpp"
#include "safednn/specs/policy.hpp"

SAFEDNN_BEGIN_DEPRECATED_CALLS

namespace safednn::detail {

/// How an algorithm computes, where a policy has a say.
enum class Method : std::uint8_t {
  plain,
  atomics,  ///< It adds partial sums to the result, in any order.
  fft,
  winograd
};

/// cuDNN's calls for the pass whose algorithms are `Id`s. Each takes two operands, the
/// convolution and the result, which `with` passes in that order.
template <class Id>
struct PassCalls;

template <>
struct PassCalls<cudnnConvolutionFwdAlgo_t> {
  using Performance = cudnnConvolutionFwdAlgoPerf_t;
  static constexpr Pass pass = Pass::forward;
  static constexpr int count = CUDNN_CONVOLUTION_FWD_ALGO_COUNT;
  static constexpr auto rank = cudnnGetConvolutionForwardAlgorithm_v7;
  static constexpr auto time = cudnnFindConvolutionForwardAlgorithm;
  static constexpr auto workspace = cudnnGetConvolutionForwardWorkspaceSize;
  static constexpr auto run = cudnnConvolutionForward;

  static Method method_of(cudnnConvolutionFwdAlgo_t id) noexcept {
    switch (id) {
      case CUDNN_CONVOLUTION_FWD_ALGO_FFT:
      case CUDNN_CONVOLUTION_FWD_ALGO_FFT_TILING: return Method::fft;
      case CUDNN_CONVOLUTION_FWD_ALGO_WINOGRAD:
      case CUDNN_CONVOLUTION_FWD_ALGO_WINOGRAD_NONFUSED: return Method::winograd;
      default: return Method::plain;
    }
  }

  template <class Run>
  static auto with(const DescribedConvolution& c, const Run& call) {
    return call(c.input, c.filter, c.convolution, c.output);
  }
};

template <>
struct PassCalls<cudnnConvolutionBwdDataAlgo_t> {
  using Performance = cudnnConvolutionBwdDataAlgoPerf_t;
  static constexpr Pass pass = Pass::backward_data;
  static constexpr int count = CUDNN_CONVOLUTION_BWD_DATA_ALGO_COUNT;
  static constexpr auto rank = cudnnGetConvolutionBackwardDataAlgorithm_v7;
  static constexpr auto time = cudnnFindConvolutionBackwardDataAlgorithm;
  static constexpr auto workspace = cudnnGetConvolutionBackwardDataWorkspaceSize;
  static constexpr auto run = cudnnConvolutionBackwardData;

  static Method method_of(cudnnConvolutionBwdDataAlgo_t id) noexcept {
    switch (id) {
      case CUDNN_CONVOLUTION_BWD_DATA_ALGO_0: return Method::atomics;
      case CUDNN_CONVOLUTION_BWD_DATA_ALGO_FFT:
      case CUDNN_CONVOLUTION_BWD_DATA_ALGO_FFT_TILING: return Method::fft;
      case CUDNN_CONVOLUTION_BWD_DATA_ALGO_WINOGRAD:
      case CUDNN_CONVOLUTION_BWD_DATA_ALGO_WINOGRAD_NONFUSED: return Method::winograd;
      default: return Method::plain;
    }
  }

  template <class Run>
  static auto with(const DescribedConvolution& c, const Run& call) {
    return call(c.filter, c.output, c.convolution, c.input);
  }
};

template <>
struct PassCalls<cudnnConvolutionBwdFilterAlgo_t> {
  using Performance = cudnnConvolutionBwdFilterAlgoPerf_t;
  static constexpr Pass pass = Pass::backward_filter;
  static constexpr int count = CUDNN_CONVOLUTION_BWD_FILTER_ALGO_COUNT;
  static constexpr auto rank = cudnnGetConvolutionBackwardFilterAlgorithm_v7;
  static constexpr auto time = cudnnFindConvolutionBackwardFilterAlgorithm;
  static constexpr auto workspace = cudnnGetConvolutionBackwardFilterWorkspaceSize;
  static constexpr auto run = cudnnConvolutionBackwardFilter;

  static Method method_of(cudnnConvolutionBwdFilterAlgo_t id) noexcept {
    switch (id) {
      case CUDNN_CONVOLUTION_BWD_FILTER_ALGO_0:
      case CUDNN_CONVOLUTION_BWD_FILTER_ALGO_3: return Method::atomics;
      case CUDNN_CONVOLUTION_BWD_FILTER_ALGO_FFT:
      case CUDNN_CONVOLUTION_BWD_FILTER_ALGO_FFT_TILING: return Method::fft;
      case CUDNN_CONVOLUTION_BWD_FILTER_ALGO_WINOGRAD:
      case CUDNN_CONVOLUTION_BWD_FILTER_ALGO_WINOGRAD_NONFUSED: return Method::winograd;
      default: return Method::plain;
    }
  }

  template <class Run>
  static auto with(const DescribedConvolution& c, const Run& call) {
    return call(c.input, c.output, c.convolution, c.filter);
  }
};

inline ConvolutionJob job_of(Pass pass, const ConvolutionSpec& spec) {
  return convolution_job(pass, spec.type(), {spec.window(), spec.groups(), spec.flips_filter()},
                         spec.filter().shape(), spec.output().shape());
}

/// Throws `Unsupported` if no algorithm may run `job`. cuDNN must then not even be asked.
inline void require_some_algorithm(const Platform& on, const ConvolutionJob& job) {
  const Erratum* const erratum = find_erratum(on, job);
  require<Unsupported>(erratum == nullptr, [&] {
    return message("cuDNN ", version_text(on.cudnn), " is not given the ", pass_name(job.pass),
                   " of this problem: it ", erratum->fault,
                   ". Use the builder's build(), which avoids that.");
  });
}

/// Why `algorithm` must not run on `type` under `policy`; null if it may.
template <class Id>
const char* objection_to(Id algorithm, DataType type, const Policy& policy) {
  const EngineId name{static_cast<int>(algorithm), {}, /*is_algorithm=*/true};
  if (const char* const rule = rule_against(policy, pass_name(PassCalls<Id>::pass), name))
    return rule;
  const Method method = PassCalls<Id>::method_of(algorithm);
  if (method == Method::fft && !policy.allows_fft()) return uses_fft;
  if (method == Method::winograd && !policy.allows_winograd()) return uses_winograd;
  if (method != Method::atomics) return nullptr;
  if (is_16_bit_float(type) && !policy.allows_reduced_precision_sums())
    return sums_in_reduced_precision;
  return policy.is_deterministic() ? "is not deterministic" : nullptr;
}

/// Whether `policy` pins or excludes an engine for `pass`, and not only algorithms.
inline bool has_engine_rules(const Policy& policy, Pass pass) {
  const std::vector<EngineRule>& rules = policy.engine_rules();
  if (rules.empty()) return false;
  const bool excludes = std::any_of(rules.begin(), rules.end(), [&](const EngineRule& rule) {
    return !rule.pins && !rule.engine.is_algorithm && rule.holds_for(pass_name(pass));
  });
  const EngineId* const pinned = pinned_for(policy, pass_name(pass));
  require(!excludes || pinned == nullptr || !pinned->is_algorithm, [&] {
    return message("the policy pins ", *pinned, " and excludes an engine, but cuDNN does not tell ",
                   "which engine an algorithm runs. Pin an engine, or exclude algorithms.");
  });
  return excludes || (pinned != nullptr && !pinned->is_algorithm);
}

/// The workspace that `algorithm` needs, or nothing if it cannot run this problem.
template <class Id>
std::optional<std::size_t> workspace_of(const Handle& handle,
                                        const DescribedConvolution& convolution, Id algorithm) {
  std::size_t bytes = 0;
  const cudnnStatus_t status = PassCalls<Id>::with(convolution, [&](auto... descriptors) {
    return PassCalls<Id>::workspace(handle.get(), descriptors..., algorithm, &bytes);
  });
  if (CUDNN_STATUS_CATEGORY(status) == CUDNN_STATUS_NOT_SUPPORTED) return std::nullopt;
  safednn::check(status, "asking for an algorithm's workspace");
  return bytes;
}

/// The first of `ranked` that `policy` admits. Throws `Unsupported`, naming a limit that would do.
template <class Id>
Algorithm<Id> first_admitted(const std::vector<Algorithm<Id>>& ranked, const Policy& policy,
                             const std::string& objections = "") {
  std::optional<std::size_t> least;
  for (const Algorithm<Id>& algorithm : ranked) {
    if (policy.is_deterministic() && !algorithm.deterministic) continue;
    if (algorithm.workspace_bytes <= policy.max_workspace()) return algorithm;
    least = std::min(least.value_or(algorithm.workspace_bytes), algorithm.workspace_bytes);
  }
  throw Unsupported(message(
      "cuDNN has no ", pass_name(PassCalls<Id>::pass), " algorithm under ", policy, ". ",
      objections, least ? message("Raise the workspace limit to ", *least, ", or use") : "Use",
      " the builder's build(), which has more routes."));
}

/// What both the descriptor's policy and the call's ask for.
inline Policy strictest(const Policy& described, const Policy& asked) {
  const auto require_described = [](bool in_descriptor, bool in_call, const char* setting) {
    require(in_descriptor || !in_call, [&] {
      return message(setting, " is a setting of the descriptor, not of the algorithm. Give it to ",
                     "the builder's policy().");
    });
  };
  require_described(described.allows_tf32(), asked.allows_tf32(), "allow_tf32()");
  require_described(described.allows_fft(), asked.allows_fft(), "allow_fft()");
  require_described(described.allows_winograd(), asked.allows_winograd(), "allow_winograd()");
  require_described(described.allows_nan_spread(), asked.allows_nan_spread(), "allow_nan_spread()");
  require_described(described.allows_reduced_precision_sums(),
                    asked.allows_reduced_precision_sums(), "allow_reduced_precision_sums()");
  Policy both =
      described.workspace_limit(std::min(described.max_workspace(), asked.max_workspace()))
          .deterministic(described.is_deterministic() || asked.is_deterministic())
          .tuned(described.is_tuned() || asked.is_tuned());
  for (const EngineRule& rule : asked.engine_rules()) {
    const EngineId* const pinned = rule.pins ? pinned_for(described, rule.call) : nullptr;
    require(pinned == nullptr || pinned->covers(rule.engine), [&] {
      return message("the policy pins ", rule.engine, ", but the descriptor's pins ", *pinned,
                     ". Pin in one of them.");
    });
    const std::string engine = message(rule.engine);
    both = rule.pins ? both.pin_engine(engine, rule.call) : both.exclude_engine(engine, rule.call);
  }
  for (const EngineRule& rule : both.engine_rules()) {
    require(rule.holds_for("forward") || rule.holds_for("backward_data") ||
                rule.holds_for("backward_filter"),
            [&] {
              return message("the policy has a rule for the call \"", rule.call, "\". Name ",
                             "\"forward\", \"backward_data\" or \"backward_filter\".");
            });
  }
  return both;
}

}  // namespace safednn::detail

SAFEDNN_END_DEPRECATED_CALLS
