#pragma once

namespace manual::graphs_md {

extern sd::Tensor<float> b;

namespace in_operations {
extern sd::Graph g;
extern sd::Symbol q, k, v, lengths, gamma, beta;
}  // namespace in_operations

namespace in_building_and_calling {
extern sd::FusedGraph network;
extern sd::DeviceBuffer<std::uint8_t> memory;
}  // namespace in_building_and_calling

}  // namespace manual::graphs_md
