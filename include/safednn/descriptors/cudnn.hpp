#pragma once

// The one place that includes cuDNN.

#include <cudnn.h>

#if !defined(CUDNN_MAJOR) || CUDNN_MAJOR * 100 + CUDNN_MINOR < 908
#error "safednn needs cuDNN 9.8 or later: install a newer one, or point CUDNN_ROOT at it."
#define SAFEDNN_CUDNN_TOO_OLD
#endif

// cuDNN deprecates its descriptor API, which this folder exists to wrap.
#define SAFEDNN_BEGIN_DEPRECATED_CALLS \
  _Pragma("GCC diagnostic push") _Pragma("GCC diagnostic ignored \"-Wdeprecated-declarations\"")
#define SAFEDNN_END_DEPRECATED_CALLS _Pragma("GCC diagnostic pop")
