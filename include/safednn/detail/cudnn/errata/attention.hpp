#pragma once

// The known faults of cuDNN's flash attention.

#include <algorithm>
#include <array>
#include <cmath>

#include "safednn/detail/cudnn/errata/erratum.hpp"

namespace safednn::detail::errata {

inline constexpr const char* frontend = "cudnn-frontend 1.35.1's checks for SDPA";
inline constexpr const char* pytorch = "PyTorch's checks for SDPA";

inline bool has_one_query(const AttentionJob& job, const Platform& /*on*/) {
  return job.queries == 1;
}

inline bool has_large_heads(const AttentionJob& job, const Platform& /*on*/) {
  return std::max(job.key_size, job.value_size) > 128;
}

inline bool is_deterministic_backward(const AttentionJob& job, const Platform& /*on*/) {
  return job.backward && job.deterministic;
}

// clang-format off
inline constexpr std::array attention{
    Erratum{Library::cudnn, {91000, 91002}, all,
            +[](const AttentionJob&, const Platform&) { return true; },
            wrong, frontend},
    Erratum{Library::cudnn, {0, 91000}, all,
            +[](const AttentionJob& job, const Platform&) { return job.sliding_window || !job.plain; },
            wrong, frontend},
    Erratum{Library::cudnn, {91400, 91401}, all,
            +[](const AttentionJob& job, const Platform&) { return job.sliding_window; },
            wrong, frontend},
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
              return is_deterministic_backward(job, on) && (job.bias || job.dropout > 0);
            },
            "is not known to be deterministic on this GPU with a bias or dropout",
            "TransformerEngine, fused_attn.cpp"},

    // One query.
    Erratum{Library::cudnn, all, all,
            +[](const AttentionJob& job, const Platform&) {
              return job.queries == 1 && job.causal && job.grouped;
            },
            "may be wrong for one causal query with grouped heads", "cuDNN 9.18.1's release notes"},
    Erratum{Library::cudnn, {0, 91000}, all,
            +[](const AttentionJob& job, const Platform&) { return job.queries == 1 && job.causal; },
            "takes no causal mask for one query in cuDNN before 9.10", frontend},
    Erratum{Library::cudnn, all, all,
            +[](const AttentionJob& job, const Platform&) { return job.queries == 1 && job.dropout > 0; },
            "takes no dropout for one query", pytorch},

    // Heads of over 128.
    Erratum{Library::cudnn, {0, 91000}, all,
            +[](const AttentionJob& job, const Platform& on) {
              return has_large_heads(job, on) && on.architecture != 90;
            },
            "takes heads of over 128 only on Hopper, in cuDNN before 9.10", frontend},
    Erratum{Library::cudnn, {0, 92501}, {107, 108}, has_large_heads,
            "takes no heads of over 128 on this GPU before cuDNN 9.25.1", pytorch},
    // From 9.23, SM 10.x has a backward pass for heads of 256, but of another form of the graph.
    Erratum{Library::cudnn, all, all,
            +[](const AttentionJob& job, const Platform& on) {
              return job.backward && has_large_heads(job, on) && on.architecture != 90;
            },
            "takes heads of over 128 in backward only on Hopper", frontend},
    Erratum{Library::cudnn, {92301, 92900}, {100, 110},
            +[](const AttentionJob& job, const Platform&) {
              return !job.backward && job.key_size <= 128 && job.value_size > 128;
            },
            wrong, frontend},

    // A bias, and dropout.
    Erratum{Library::cudnn, {92800}, {100, 110},
            +[](const AttentionJob& job, const Platform&) { return !job.backward && job.float_bias; },
            "may access a misaligned address with a float bias", frontend},
    Erratum{Library::cudnn, {91100, 91400}, all,
            +[](const AttentionJob& job, const Platform&) { return job.dropout > 0; },
            "is known to fail with dropout in cuDNN 9.11 to 9.13", "pytorch/pytorch#163903"},
    // The source names no GPUs. Before Blackwell, the kernels' source holds the rate in 16 bits.
    Erratum{Library::cudnn, all, {100},
            +[](const AttentionJob& job, const Platform&) {
              return job.dropout * 16 != std::floor(job.dropout * 16);
            },
            "may round the dropout to a multiple of 1/16", "pytorch/pytorch#174245"},
    Erratum{Library::cudnn, all, {100},
            +[](const AttentionJob& job, const Platform&) {
              return job.backward && job.bias && job.dropout > 0;
            },
            "has no backward pass with both a bias and dropout on this GPU",
            "TransformerEngine, fused_attn.cpp"}};
// clang-format on

}  // namespace safednn::detail::errata
