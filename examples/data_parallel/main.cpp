// LeNet's step across processes, which share out each batch and average their gradients with NCCL
// while backward goes on.
//
//     mpirun -n 2 data_parallel [FILE.npy]

#include <mpi.h>
#include <nccl.h>

#include <cstdlib>
#include <exception>
#include <iostream>
#include <memory>
#include <numeric>
#include <stdexcept>
#include <string>

#include "../lenet/digits.hpp"
#include "../lenet/network.hpp"

namespace {

constexpr int batch = 20;
constexpr int steps = 20;
constexpr int bucket_bytes = 1 << 20;  // So that even LeNet has two buckets.

void check(ncclResult_t result) {
  if (result != ncclSuccess)
    throw std::runtime_error(std::string("NCCL: ") + ncclGetErrorString(result) + ". " +
                             ncclGetLastError(nullptr));
}

/// The processes of one machine take its GPUs in turn.
int own_device() {
  MPI_Comm machine = MPI_COMM_NULL;
  int rank = 0;
  MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &machine);
  MPI_Comm_rank(machine, &rank);
  MPI_Comm_free(&machine);
  return rank % std::max(sd::device_count(), 1);
}

auto connect(int rank, int processes) {
  ncclUniqueId id{};
  if (rank == 0) check(ncclGetUniqueId(&id));
  MPI_Bcast(&id, sizeof id, MPI_BYTE, 0, MPI_COMM_WORLD);
  ncclComm_t peers = nullptr;
  check(ncclCommInitRank(&peers, processes, id, rank));
  return std::unique_ptr<ncclComm, decltype(&ncclCommDestroy)>(peers, ncclCommDestroy);
}

void train(int rank, int processes, const char* save) {
  if (batch % processes != 0)
    throw std::runtime_error("the batch of " + std::to_string(batch) + " does not split among " +
                             std::to_string(processes) + " processes.");
  const int share = batch / processes;
  sd::check(cudaSetDevice(own_device()), "cudaSetDevice");
  const sd::Context gpu;
  const auto peers = connect(rank, processes);
  const auto average = [&](const sd::GradientBucket& bucket) {
    check(ncclAllReduce(bucket.data, bucket.data, bucket.count, ncclFloat, ncclAvg, peers.get(),
                        bucket.stream));
  };
  // NCCL sets its connections up on first use, which the recording of a step would not allow.
  sd::Tensor<float> trial = gpu.zeros<float>({bucket_bytes});
  average({trial.mutable_data(), bucket_bytes, sd::DataType::float32, gpu.stream().get()});
  sd::Trainer trainer = lenet::trainer(share, sd::Policy().deterministic())
                            .reduce_gradients(average, bucket_bytes)
                            .build(gpu);

  const lenet::Digits digits = lenet::draw_digits(std::size_t{batch} * steps, 1);
  std::vector<std::size_t> which(static_cast<std::size_t>(share));
  for (int i = 0; i < steps; ++i) {
    std::iota(which.begin(), which.end(), i * batch + rank * share);
    const auto [images, labels] = digits.upload(gpu, which);
    trainer.step(images, labels);
    double loss = trainer.loss() / processes;
    MPI_Allreduce(MPI_IN_PLACE, &loss, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    if (rank == 0) std::cout << "Step " << i + 1 << ": loss " << loss << '\n';
  }
  if (rank == 0 && save != nullptr) sd::save_npy(save, lenet::weights_of(trainer));
}

}  // namespace

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  int rank = 0, processes = 1;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &processes);
  try {
    train(rank, processes, argc > 1 ? argv[1] : nullptr);
  } catch (const std::exception& error) {
    std::cerr << "data_parallel: " << error.what() << '\n';
    MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);  // The others would wait for ever.
  }
  MPI_Finalize();
}
