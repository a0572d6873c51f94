#pragma once

namespace manual::operations_md {

extern sd::Layout l, f, line;
extern sd::Tensor<float> b, z, db, dz;
extern sd::HostTensor<float> host_x, host_w, next_batch;
extern sd::Convolution<float> block;
extern sd::Pooling<float> pool;

namespace in_convolution {
extern sd::Tensor<sd::half> x, w;
}  // namespace in_convolution

}  // namespace manual::operations_md
