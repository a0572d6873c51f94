#pragma once

#include "safednn/detail/platform/windows/api.hpp"

namespace safednn::detail {

/// A program's static objects are destroyed before any DLL is torn down. Those of a DLL are
/// destroyed after the DLLs that were loaded later, and after all other threads have been killed.
inline bool libraries_may_be_gone() noexcept { return windows::dll_shutdown_in_progress() != 0; }

}  // namespace safednn::detail
