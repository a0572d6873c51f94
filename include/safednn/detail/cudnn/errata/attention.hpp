#pragma once

// The known faults of cuDNN's flash attention.

#include <array>

#include "safednn/detail/cudnn/errata/erratum.hpp"

namespace safednn::detail::errata {

inline bool has_one_query(const AttentionJob& job, const Platform& /*on*/) {
  return job.queries == 1;
}

inline bool is_deterministic_backward(const AttentionJob& job, const Platform& /*on*/) {
  return job.backward && job.deterministic;
}

// clang-format off
inline constexpr std::array attention{
    Erratum{Library::cudnn, {91000, 91002}, all,
            +[](const AttentionJob&, const Platform&) { return true; },
            wrong, "cudnn-frontend's checks for SDPA"},
    Erratum{Library::cudnn, {0, 91000}, all,
            +[](const AttentionJob& job, const Platform&) { return job.sliding_window || !job.plain; },
            wrong, "cudnn-frontend's checks for SDPA"},
    Erratum{Library::cudnn, {91400, 91401}, all,
            +[](const AttentionJob& job, const Platform&) { return job.sliding_window; },
            wrong, "cudnn-frontend's checks for SDPA"},
    Erratum{Library::cudnn, {91900, 92401}, {100, 120}, has_one_query,
            wrong, "pytorch/pytorch#193893 and #194927"},
    Erratum{Library::cudnn, {92500, 92501}, {100, 120}, has_one_query,
            wrong, "pytorch/pytorch#193893 and #194927"},
    Erratum{Library::cudnn, {0, 91801}, {120, 130},
            +[](const AttentionJob&, const Platform&) { return true; },
            "is not trusted on this GPU before cuDNN 9.18.1", "TransformerEngine, fused_attn.cpp"},
    Erratum{Library::cudnn, all, {120, 130}, is_deterministic_backward,
            "is not known to be deterministic on this GPU", "TransformerEngine, fused_attn.cpp"},
    Erratum{Library::cudnn, all, {0, 90}, is_deterministic_backward,
            "is not known to be deterministic on this GPU",
            "TransformerEngine, get_attention_backend"},
    Erratum{Library::cudnn, {0, 91801}, {100}, is_deterministic_backward,
            "is not deterministic on this GPU before cuDNN 9.18.1",
            "TransformerEngine, fused_attn.cpp"},
    Erratum{Library::cudnn, all, {100},
            +[](const AttentionJob& job, const Platform& on) {
              return is_deterministic_backward(job, on) && (job.bias || job.dropout);
            },
            "is not known to be deterministic on this GPU with a bias or dropout",
            "TransformerEngine, fused_attn.cpp"}};
// clang-format on

}  // namespace safednn::detail::errata
