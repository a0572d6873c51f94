#pragma once

#include "safednn/cuda/owned.hpp"
#include "safednn/detail/platform/exit_watch.hpp"

namespace safednn::detail {

SAFEDNN_INLINE bool is_exiting() noexcept { return libraries_may_be_gone(); }

}  // namespace safednn::detail
