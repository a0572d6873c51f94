#pragma once

#include <atomic>
#include <cstddef>
#include <future>
#include <thread>
#include <vector>

namespace test {

inline constexpr std::size_t thread_count = 8;

/// What `work(i)` returns on each of the threads, which start together. Catch2 is for one thread.
template <class Work>
auto on_threads(const Work& work) {
  using Result = decltype(work(std::size_t{}));
  std::atomic<std::size_t> ready = 0;
  std::vector<std::future<Result>> threads(thread_count);
  for (std::size_t me = 0; me < thread_count; ++me) {
    threads[me] = std::async(std::launch::async, [&, me] {
      for (++ready; ready < thread_count;) std::this_thread::yield();
      return work(me);
    });
  }
  std::vector<Result> results(thread_count);
  for (std::size_t i = 0; i < thread_count; ++i) results[i] = threads[i].get();
  return results;
}

}  // namespace test
