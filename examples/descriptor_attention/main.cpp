// Raw cuDNN multi-head attention, made safe: self attention with dropout over padded sequences,
// trained for a few steps to give zeros.

#include <cmath>
#include <cstddef>
#include <cstdlib>
#include <exception>
#include <iostream>
#include <numeric>
#include <safednn/safednn.hpp>
#include <vector>

namespace sd = safednn;

int main() try {
  const sd::Context gpu;  // cudnnCreate, with a stream and a pool of device memory.
  const sd::Handle& handle = gpu.handle();

  // cudnnSetSeqDataDescriptor, cudnnSetDropoutDescriptor and cudnnSetAttnDescriptor.
  const sd::SeqDataDescriptor<float> xd =
      sd::seq_data<float>().shape({3, 10, 16}).lengths({10, 4, 7}).descriptor(gpu);
  const auto layer = sd::multi_head_attention<float>().query(xd).heads(4).projection_bias();
  const sd::AttentionDescriptor<float> ad = layer.dropout(0.1).seed(1).training().descriptor(gpu);

  // cudnnGetMultiHeadAttnBuffers and cudnnGetMultiHeadAttnWeights. Unset weights are refused.
  sd::PackedAttentionWeights<float> weights(handle, gpu, ad), gradients(handle, gpu, ad);
  weights.set(sd::init::xavier(/*seed=*/2).weights<float>(ad.spec()));
  sd::AttentionReserve<float> reserve(gpu, ad);
  sd::DeviceBuffer<std::byte> scratch(gpu, ad.workspace_bytes());

  std::vector<float> tokens(static_cast<std::size_t>(xd.layout().span()));
  for (std::size_t i = 0; i < tokens.size(); ++i) tokens[i] = std::sin(static_cast<float>(i));
  const sd::DeviceBuffer<float> x(gpu, tokens);
  sd::DeviceBuffer<float> y(gpu, x.size()), dx(gpu, x.size());
  const sd::TensorDescriptor<float> flat(weights.view().layout());

  for (int step = 0; step < 5; ++step) {
    sd::multi_head_attention_forward(handle, ad, weights, {xd, x}, {xd, x}, {xd, x}, {xd, y},
                                     reserve, sd::workspace(scratch));
    const std::vector<float> out = y.download();
    std::cout << "loss " << std::inner_product(out.begin(), out.end(), out.begin(), 0.0) / 2
              << '\n';

    // That loss's gradient is y. The gradients of the query, the key and the value add up in dx.
    sd::multi_head_attention_backward_data(handle, ad, weights, {xd, x}, {xd, x}, {xd, x}, reserve,
                                           {xd, y}, {xd, dx}, {xd, dx}, {xd, dx},
                                           sd::workspace(scratch));
    sd::multi_head_attention_backward_weights(handle, ad, weights, {xd, x}, {xd, x}, {xd, x},
                                              reserve, {xd, y}, gradients, sd::workspace(scratch));

    // Any call of your own can update the weights in place.
    const float minus_rate = -0.005F, one = 1;
    sd::check(cudnnAddTensor(handle.get(), &minus_rate, flat.get(), gradients.get(), &one,
                             flat.get(), weights.mutable_data()),
              "cudnnAddTensor");
  }
  return EXIT_SUCCESS;
} catch (const std::exception& error) {
  std::cerr << "descriptor_attention: " << error.what() << '\n';
  return EXIT_FAILURE;
}
