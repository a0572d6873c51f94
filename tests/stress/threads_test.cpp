#include <future>
#include <thread>

#include "safednn/detail/planner/thread_guard.hpp"
#include "support/operands.hpp"
#include "support/threads.hpp"

namespace threads_test {

using sd::detail::ThreadGuard;

/// The message of what `action` throws on another thread; empty if nothing.
template <class Action>
std::string error_on_another_thread(const Action& action) {
  try {
    std::async(std::launch::async, action).get();
    return {};
  } catch (const sd::InvalidArgument& error) {
    return error.what();
  }
}

TEST_CASE("a turn admits its own thread again, and another only when it is over", "[threads]") {
  ThreadGuard::Holder holder{};
  const auto take = [&] { const ThreadGuard guard(holder); };
  {
    const ThreadGuard outer(holder);
    take();
    CHECK_THAT(error_on_another_thread(take), ContainsSubstring("another thread is using"));
  }
  CHECK(error_on_another_thread(take).empty());
}

TEST_CASE("threads that contend for a turn never hold it together", "[threads]") {
  ThreadGuard::Holder holder{};
  std::size_t unguarded = 0;
  test::on_threads([&](std::size_t /*me*/) {
    for (int turns = 0; turns < 500;) {
      try {
        const ThreadGuard guard(holder);
        ++unguarded;
        ++turns;
      } catch (const sd::InvalidArgument&) {
        std::this_thread::yield();
      }
    }
    return 0;
  });
  CHECK(unguarded == 500 * test::thread_count);
}

auto convolution(int batch) {
  return sd::convolution<float>().input({batch, 8, 12, 12}).filter({8, 8, 3, 3}).padding(1);
}

TEST_CASE("a context that one thread is using refuses another", "[gpu][memcheck]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  const auto conv = convolution(1).build(gpu);
  auto any = sd::dynamic(gpu, [](const sd::Layout& x) { return convolution(1).input(x); });
  const auto x = gpu.zeros<float>(conv.spec().input()), w = gpu.zeros<float>(conv.spec().filter());
  sd::Tensor<float> y = conv(x, w);
  const sd::CudaGraph graph(gpu, [&] { conv.forward(x, w, y); });
  const std::vector<std::function<void()>> uses{
      [&] { conv.forward(x, w, y); },
      [&] { any.forward(x, w, y); },
      [&] { graph.replay(); },
      [&] { static_cast<void>(convolution(2).build(gpu)); },
      [&] { static_cast<void>(gpu.zeros<float>({1})); },
      [&] { static_cast<void>(gpu.download(y)); }};

  const sd::CudaGraph while_recording(gpu, [&] {
    conv.forward(x, w, y);
    for (const auto& use : uses)
      CHECK_THAT(error_on_another_thread(use), ContainsSubstring("Give each thread a Context"));
  });
  for (const auto& use : uses) CHECK(error_on_another_thread(use).empty());
}

TEST_CASE("eight threads that tune through one cache compute the same bits", "[gpu][tunes]") {
  REQUIRE_GPU();
  const test::TemporaryFolder folder;
  const sd::PlanCache cache(folder / "plans");
  const auto policy =
      sd::Policy().deterministic().tuned().tuning_budget(std::chrono::milliseconds(50));
  constexpr int shapes = 4;
  test::Random random;
  const auto host_x = random.tensor<float>({shapes, 8, 12, 12});
  const auto host_w = random.tensor<float>({8, 8, 3, 3});
  const sd::Context owner;
  const auto x = owner.upload(host_x), w = owner.upload(host_w);
  owner.synchronize();

  const auto work = [&](std::size_t me) {
    sd::Context gpu;
    gpu.use_cache(cache);
    std::map<int, sd::HostTensor<float>> results;
    for (int i = 0; i < 5 * shapes; ++i) {
      const int batch = 1 + (i + static_cast<int>(me)) % shapes;
      const auto conv = convolution(batch).policy(policy).build(gpu);
      results.insert_or_assign(batch, gpu.download(conv(x.view().slice(0, 0, batch), w)));
    }
    return results;
  };
  const auto threads = test::on_threads(work);
  const auto serial = work(0);
  for (const auto& results : threads) {
    for (const auto& [batch, y] : results) CHECK(sd::compare(y, serial.at(batch), 0).ok());
  }
  test::check_matches(
      serial.at(shapes),
      sd::reference::forward(convolution(shapes).spec(), host_x, host_w).as<double>());
  CHECK(cache.problems().empty());
}

}  // namespace threads_test
