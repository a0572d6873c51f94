#pragma once

namespace manual::recurrent_md {

extern sd::Recurrent<float> network;

}  // namespace manual::recurrent_md
