#pragma once

namespace manual::interop_md {

extern cudnnHandle_t handle;
extern const float *in, *weights;
extern float* out;
extern void* scratch;

void launch_my_kernel(const float* x, float* y, std::int64_t count, cudaStream_t stream);

namespace in_types_chosen_at_run_time {
extern bool use_half;
extern const void* weights;
}  // namespace in_types_chosen_at_run_time

}  // namespace manual::interop_md
