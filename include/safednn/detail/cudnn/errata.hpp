#pragma once

// The known faults of cuDNN and cuBLASLt. Every use of those libraries is looked up here: the
// heuristics' choices, the tuner's, a stored recipe's and the descriptor calls'.

#include <array>
#include <cstddef>
#include <gsl/span>
#include <variant>

#include "safednn/detail/cudnn/errata/attention.hpp"
#include "safednn/detail/cudnn/errata/convolutions.hpp"
#include "safednn/detail/cudnn/errata/layers.hpp"
#include "safednn/detail/cudnn/errata/products.hpp"
#include "safednn/detail/kernels/blas_library.hpp"

namespace safednn::detail {

namespace errata {
inline constexpr std::array<gsl::span<const Erratum>, 4> tables{convolutions, products, attention,
                                                                layers};
}

/// The first entry that forbids `job` on this platform, under `policy`; null if there is none.
inline const Erratum* find_erratum(const Platform& on, const Job& job, const Policy& policy = {}) {
  const auto meets = [&](const Erratum& erratum) {
    return std::visit(
        [&](const auto& one) {
          const auto* const condition =
              std::get_if<bool (*)(decltype(one), const Platform&)>(&erratum.condition);
          return condition != nullptr && (*condition)(one, on);
        },
        job);
  };
  const auto holds = [&](const Erratum& erratum) {
    if (erratum.excuse != nullptr && (policy.*erratum.excuse)()) return false;
    if (!erratum.architectures.has(static_cast<std::size_t>(on.architecture)) &&
        !erratum.architectures.has(static_cast<std::size_t>(on.hardware)))
      return false;
    if (!meets(erratum)) return false;
    return erratum.versions.has(erratum.library == Library::cudnn ? on.cudnn
                                : on.cublas                       ? *on.cublas
                                                                  : installed_cublas_version());
  };
  for (const gsl::span<const Erratum> table : errata::tables) {
    for (const Erratum& erratum : table) {
      if (holds(erratum)) return &erratum;
    }
  }
  return nullptr;
}

/// Throws `Unsupported` if an erratum forbids `job`.
inline void require_sound(const Platform& on, const Job& job) {
  if (const Erratum* const erratum = find_erratum(on, job))
    throw Unsupported(message("it ", erratum->fault));
}

}  // namespace safednn::detail
