#pragma once

// The whole library.

#include "safednn/descriptors/cudnn.hpp"

#ifndef SAFEDNN_CUDNN_TOO_OLD  // Its #error is then the only one.

#include "safednn/cuda/device_buffer.hpp"
#include "safednn/cuda/event.hpp"
#include "safednn/descriptors/attention_call.hpp"
#include "safednn/descriptors/checked_calls.hpp"
#include "safednn/io/npy.hpp"
#include "safednn/ops/attention.hpp"
#include "safednn/ops/conversion.hpp"
#include "safednn/ops/convolution.hpp"
#include "safednn/ops/dropout.hpp"
#include "safednn/ops/dynamic.hpp"
#include "safednn/ops/multi_head_attention.hpp"
#include "safednn/ops/pooling.hpp"
#include "safednn/planning/cuda_graph.hpp"
#include "safednn/reference/compare.hpp"
#include "safednn/reference/conversion.hpp"
#include "safednn/reference/convolution.hpp"
#include "safednn/reference/multi_head_attention.hpp"
#include "safednn/reference/pooling.hpp"

#endif
