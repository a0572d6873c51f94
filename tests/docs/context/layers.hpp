#pragma once

namespace manual::layers_md {

extern sd::Tensor<float> b, new_b, gamma, beta, d_gamma, d_beta;
extern sd::Tensor<std::int32_t> ids;

namespace in_batch_norm {
extern sd::Tensor<float> mean, variance;
}  // namespace in_batch_norm

}  // namespace manual::layers_md
