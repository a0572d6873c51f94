#pragma once

namespace manual::training_md {

extern sd::Tensor<float> logits, d_logits, loss, velocity;
extern sd::Tensor<std::int32_t> labels, frames, letters;

}  // namespace manual::training_md
