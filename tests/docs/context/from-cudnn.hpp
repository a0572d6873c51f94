#pragma once

namespace manual::from_cudnn_md {

extern cudnnHandle_t handle;
extern float *px, *pw, *py;

}  // namespace manual::from_cudnn_md
