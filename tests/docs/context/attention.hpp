#pragma once

namespace manual::attention_md {

extern sd::Tensor<sd::half> q, k, v, o;
extern sd::MultiHeadAttention<float> layer;

namespace in_decoding {
extern int b, h, d;
extern sd::Layout cache;
extern sd::Tensor<sd::half> k_cache, v_cache;
extern sd::Tensor<std::int32_t> lengths;
}  // namespace in_decoding

namespace in_gradients {
extern sd::AttentionBuilder<sd::half> builder;
extern sd::Tensor<sd::half> d_o, dq, dk, dv;
}  // namespace in_gradients

namespace in_references {
extern sd::Attention<float> attention;
extern sd::HostTensor<float> q, k, v, x;
}  // namespace in_references

}  // namespace manual::attention_md
