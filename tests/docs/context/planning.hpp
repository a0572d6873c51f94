#pragma once

namespace manual::planning_md {

extern void* pointer;

}  // namespace manual::planning_md
