#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "safednn/descriptors/attention_setup.hpp"
#include "safednn/detail/cuda/forward_log.hpp"

namespace safednn::detail {

/// What an `AttentionReserve` knows of the calls that it has been through.
struct ReserveState {
  enum class Stage : std::uint8_t { empty, after_forward, after_backward_data };

  /// Descriptors with the same text may share a reserve.
  static std::string problem_of(const AttentionSetup& attention) {
    return message(attention.spec(), "; for cuDNN, ", join(attention.layouts(), " "));
  }

  AnyView memory;
  std::string problem;
  Stage stage = Stage::empty;
  std::vector<int> query_lengths{}, key_lengths{};  ///< Of the forward call.
  std::weak_ptr<Storage> weights{};
  Version weights_version{};
  const void* d_output = nullptr;  ///< Of the first backward call.
  ForwardLog log{};
};

}  // namespace safednn::detail
