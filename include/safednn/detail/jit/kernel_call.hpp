#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <gsl/assert>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "safednn/detail/cuda/capacity.hpp"
#include "safednn/detail/cuda/tensor_ref.hpp"
#include "safednn/detail/jit/prelude.hpp"
#include "safednn/detail/jit/tensor_map.hpp"

namespace safednn::detail {

/// Threads in a block of a generic kernel, unless it sets another number.
inline constexpr std::int64_t block_threads = 256;

/// Those that have a kernel's instructions.
enum class Gpus : std::uint8_t { all, from_ampere, hopper };

/// What may differ between the launches of one compiled kernel.
struct BlockShape {
  std::int64_t threads;  ///< Up to its `THREADS`.
  std::int64_t shared_bytes = 0;
  std::int64_t cluster = 1;  ///< Hopper runs that many neighbouring blocks together.
};

/// A generic kernel made specific: its source, its grid and its arguments.
///
/// Constants go into the source, and make another kernel. Sizes and strides are arguments, so a
/// new shape rarely compiles anything. The device's `struct Arguments` is generated from the same
/// calls that store the values, and so cannot disagree with them.
class KernelCall {
 public:
  static constexpr std::size_t most_words = 256;

  /// The device's `Arguments`, which start with the tensor maps.
  union Packed {
    std::array<CUtensorMap, 16> maps;
    std::array<std::int64_t, most_words> words;
  };

  /// `body` defines `void kernel(const Arguments& a)`.
  KernelCall(std::string name, std::string body) : name_(std::move(name)), body_(std::move(body)) {}

  /// Source that goes before the body, and after `Arguments`.
  void define(const std::string& code) { definitions_ += code + '\n'; }

  void constant(const std::string& name, std::int64_t value) {
    widen_index_for(value);
    define(message("constexpr index ", name, " = ", value, ';'));
  }

  void constants(const std::string& name, const Integers& values) {
    for (const std::int64_t value : values) widen_index_for(value);
    define(message("constexpr index ", name, "[] = {", join(values, ", "), "};"));
  }

  /// `a.<name>`, a typed pointer.
  void tensor(const std::string& name, const TensorRef& tensor) {
    widen_index_for(tensor.layout.span());
    effort_.bytes += distinct_bytes(tensor);
    fields_ += message("  ", tensor.type, "* ", name, ";\n");
    tensors_.emplace_back(words_.size(), tensor);
    words_.push_back(0);
  }

  /// `a.<name>`, for the TMA. These come before all other arguments.
  void tensor_map(const std::string& name, const TensorMap& map) {
    constexpr std::size_t its_words = sizeof(CUtensorMap) / sizeof(std::int64_t);
    Expects(words_.size() == maps_.size() * its_words);
    fields_ += message("  TensorMap ", name, ";\n");
    maps_.push_back(map);
    words_.resize(words_.size() + its_words);
  }

  void index_argument(const std::string& name, std::int64_t value) {
    widen_index_for(value);
    int64_argument(name, value);
  }

  /// A number that is no index, and so does not widen them.
  void int64_argument(const std::string& name, std::int64_t value) {
    fields_ += message("  int64_t ", name, ";\n");
    words_.push_back(value);
  }

  /// A number that grows by `per_trip` with each trip of a loop.
  void stepping(const std::string& name, std::int64_t first, std::int64_t per_trip) {
    steps_.emplace_back(words_.size(), per_trip);
    index_argument(name, first);
  }

  /// A tensor with its strides, of which those that never matter are 0.
  void strided(const std::string& name, const TensorRef& ref) {
    Integers steps = ref.layout.strides();
    for (std::size_t axis = 0; axis < steps.size(); ++axis) {
      if (ref.shape()[axis] == 1) steps[axis] = 0;
    }
    tensor(name, ref);
    strides(name, steps);
  }

  void index_arguments(const std::string& name, const Integers& values) {
    fields_ += message("  int64_t ", name, '[', values.size(), "];\n");
    for (const std::int64_t value : values) push(value);
  }

  /// `a.<name>_stride`, for the prelude's `Position::offset`.
  void strides(const std::string& name, const Integers& values) {
    const auto unit_axis = std::find(values.begin(), values.end(), 1) - values.begin();
    fields_ += message("  Strides<", values.size(), ", ", unit_axis, "> ", name, "_stride;\n");
    for (const std::int64_t value : values) push(value);
  }

  void real(const std::string& name, double value) {
    fields_ += message("  double ", name, ";\n");
    std::memcpy(&words_.emplace_back(), &value, sizeof value);
  }

  /// A `real` that the call's number replaces, if it is given one.
  void real_at_call(const std::string& name, double otherwise) {
    number_word_ = words_.size();
    real(name, otherwise);
  }

  /// Gives the source `in_range(a, "operand", value, least, most)`. Where that is false, the next
  /// download or `synchronize()` throws.
  void checks_values() {
    if (!fault_words_.empty()) return;
    fault_words_.push_back(words_.size());
    int64_argument("faults", 0);
    definitions_.insert(0, fault_source);
  }

  /// Extents to split a flat index by: what the prelude's `Position` takes.
  void divisors(const std::string& name, const Integers& values) {
    fields_ += message("  Divisor ", name, '[', values.size(), "];\n");
    for (const std::int64_t value : values) {
      push(value);
      // Granlund and Montgomery's method. Unused with 64-bit indices.
      const std::int64_t divisor = std::clamp<std::int64_t>(value, 1, narrow_limit);
      std::int64_t shift = 0;
      while ((std::int64_t{1} << shift) < divisor) ++shift;
      words_.push_back((((std::int64_t{1} << shift) - divisor) << 32) / divisor + 1);
      words_.push_back(shift);
    }
  }

  /// Widens `index` if it could not hold the sum of two values as large as this.
  void widen_index_for(std::int64_t value) noexcept {
    wide_ = wide_ || std::max(value, -value) >= narrow_limit;
  }

  void set_blocks(std::int64_t x, std::int64_t y = 1) {
    widen_index_for(x * threads_);
    blocks_ = {x, y};
    effort_.blocks = counted(x) * counted(y);
  }

  /// Comes before `set_blocks`.
  void set_threads(std::int64_t threads) noexcept { threads_ = threads; }

  /// For the estimate of its time, which otherwise counts only its tensors' bytes. The
  /// `instructions` are those of each thread.
  void set_work(double instructions, double waits = 1) noexcept {
    constexpr double per_cycle = 128;
    effort_.cycles = instructions * counted(threads_) / per_cycle;
    effort_.waits = waits;
  }

  /// The whole of that estimate. Comes after the tensors and the blocks.
  void set_effort(const Effort& effort) noexcept { effort_ = effort; }

  /// The compiler uses as many registers as let an SM hold `count` blocks, and spends any spare
  /// ones on loading early.
  void fit_blocks(int count) noexcept { resident_blocks_ = count; }

  /// A block then has an SM to itself, and loops over the work: the grid has no more than one for
  /// each. Comes after `set_threads`.
  void make_persistent(std::int64_t shared_bytes) noexcept {
    is_persistent_ = true;
    shape_blocks({threads_, shared_bytes});
    fit_blocks(1);
  }

  /// For a kernel that reads `blockDim`, and whose shared memory is all dynamic.
  void shape_blocks(const BlockShape& shape) noexcept { block_shape_ = shape; }

  /// From Hopper on, a kernel starts before the one ahead of it has ended, and first waits for
  /// that. This one has other things to do meanwhile, and calls `await_earlier_kernels` itself.
  void await_by_itself() noexcept { awaits_by_itself_ = true; }

  /// Only about that `share` of the blocks then works: the first, the last, and others at random.
  void sample_blocks(double share) {
    int64_argument("sampled", static_cast<std::int64_t>(std::min(share, 1.0) * 0x1p32));
    is_sampled_ = true;
  }

  void require(Gpus gpus) noexcept { gpus_ = gpus; }

  [[nodiscard]] Gpus gpus() const noexcept { return gpus_; }
  [[nodiscard]] const Effort& effort() const noexcept { return effort_; }

  [[nodiscard]] bool is_persistent() const noexcept { return is_persistent_; }
  [[nodiscard]] BlockShape block_shape() const noexcept {
    return block_shape_.value_or(BlockShape{threads_});
  }
  [[nodiscard]] const std::vector<TensorMap>& maps() const noexcept { return maps_; }
  [[nodiscard]] std::int64_t threads() const noexcept { return threads_; }
  [[nodiscard]] const std::string& name() const noexcept { return name_; }
  [[nodiscard]] const std::array<std::int64_t, 2>& blocks() const noexcept { return blocks_; }

  [[nodiscard]] std::string source() const {
    return message(
        early_start_source, device_code(), "extern \"C\" __global__ __launch_bounds__(THREADS",
        resident_blocks_ > 0 ? message(", ", resident_blocks_) : "", ") void ", entry_point(),
        "(const __grid_constant__ Arguments a) { ",
        awaits_by_itself_ ? "" : "await_earlier_kernels(); ",
        is_sampled_ ? "if (blockIdx.x * 0x9e3779b9u <= a.sampled || blockIdx.x == gridDim.x - 1) "
                    : "",
        "kernel(a); }\n");
  }

  void use_shared_memory() noexcept { uses_shared_memory_ = true; }

  /// `calls` in few launches. Each has its arguments within `Packed`, and no more than one kernel's
  /// shared memory.
  friend std::vector<KernelCall> in_few_launches(const std::vector<KernelCall>& calls) {
    constexpr std::size_t most_parts = 8;  // Each is compiled on its own.
    std::vector<KernelCall> launches, group;
    std::size_t words = 0;
    const auto end_group = [&] {
      if (!group.empty()) launches.push_back(side_by_side(std::exchange(group, {})));
      words = 0;
    };
    for (const KernelCall& call : calls) {
      if (call.uses_shared_memory_) {
        launches.push_back(call);
        continue;
      }
      if (group.size() == most_parts || words + call.words_.size() + 1 > most_words) end_group();
      group.push_back(call);
      words += call.words_.size() + 1;
    }
    end_group();
    return launches;
  }

  /// One launch for independent map and window kernels, which are often shorter than the gap
  /// between two launches. Each gets a range of the blocks.
  friend KernelCall side_by_side(const std::vector<KernelCall>& calls) {
    if (calls.size() == 1) return calls[0];
    KernelCall all(message(calls[0].name_, "_x", calls.size()), "");
    std::string branches;
    std::int64_t blocks = 0;
    double cycles = 0;
    for (std::size_t i = 0; i < calls.size(); ++i) {
      KernelCall part = calls[i];
      Expects(part.blocks_[1] == 1 && part.steps_.empty() && !part.number_word_ &&
              part.threads_ == block_threads);
      part.index_argument("first_block", blocks);
      part.define("#define blockIdx uint3{::blockIdx.x - unsigned(a.first_block), 0, 0}");
      all.parts_ +=
          message("namespace part", i, " {\n", part.device_code(), "#undef blockIdx\n}\n");
      all.fields_ += message("  part", i, "::Arguments of", i, ";\n");
      for (const auto& [word, tensor] : part.tensors_)
        all.tensors_.emplace_back(all.words_.size() + word, tensor);
      for (const std::size_t word : part.fault_words_)
        all.fault_words_.push_back(all.words_.size() + word);
      for (const std::int64_t word : part.words_) all.words_.push_back(word);
      branches = message("  if (blockIdx.x >= a.of", i, ".first_block) return part", i,
                         "::kernel(a.of", i, ");\n", branches);
      blocks += part.blocks_[0];
      all.effort_.bytes += part.effort_.bytes;
      cycles += part.effort_.cycles * part.effort_.blocks;
    }
    all.body_ = "void kernel(const Arguments& a) {\n" + branches + "}\n";
    all.set_blocks(blocks);
    all.effort_.cycles = cycles / std::max(all.effort_.blocks, 1.0);
    return all;
  }

  /// What a profiler shows.
  [[nodiscard]] std::string entry_point() const { return "safednn_" + name_; }

  /// Fills in all but the `maps()`, which take the driver.
  void pack(const Addresses& addresses, Packed& packed) const {
    auto& words = packed.words;
    Expects(words_.size() <= words.size());
    std::copy(words_.begin(), words_.end(), words.begin());
    for (const auto& [i, per_trip] : steps_) words[i] += addresses.trip * per_trip;
    for (const std::size_t i : fault_words_)
      words[i] = reinterpret_cast<std::intptr_t>(addresses.faults);
    if (number_word_ && addresses.number != nullptr)
      std::memcpy(&words[*number_word_], addresses.number, sizeof(double));
    for (const auto& [i, ref] : tensors_) {
      words[i] = reinterpret_cast<std::intptr_t>(addresses.of(ref));
    }
  }

 private:
  static constexpr std::int64_t narrow_limit = std::int64_t{1} << 30;

  [[nodiscard]] std::string device_code() const {
    // NVRTC's errors then name the part, and count from its start.
    const auto part = [](const std::string& name) { return message("\n#line 1 \"", name, "\"\n"); };
    return message(parts_, "using index = ", wide_ ? "long long" : "int", ";\n",
                   "constexpr int THREADS = ", threads(), ';', part("prelude"),
                   parts_.empty() ? kernel_prelude : "", part(name_ + "'s definitions"),
                   "struct Arguments {\n", fields_, "};\n", definitions_, part(name_), body_, '\n');
  }

  void push(std::int64_t value) {
    widen_index_for(value);
    words_.push_back(value);
  }

  std::string name_;
  std::string body_;
  std::string parts_;  // The code of kernels that run side by side.
  std::string definitions_;
  std::string fields_;
  std::vector<std::int64_t> words_;
  std::vector<std::pair<std::size_t, TensorRef>> tensors_;
  std::vector<std::pair<std::size_t, std::int64_t>> steps_;
  std::vector<std::size_t> fault_words_;
  std::optional<std::size_t> number_word_;
  std::vector<TensorMap> maps_;
  std::array<std::int64_t, 2> blocks_{};
  std::int64_t threads_ = block_threads;
  std::optional<BlockShape> block_shape_;
  Effort effort_;
  int resident_blocks_ = 0;
  Gpus gpus_ = Gpus::all;
  bool wide_ = false;
  bool is_persistent_ = false;
  bool awaits_by_itself_ = false;
  bool is_sampled_ = false;
  bool uses_shared_memory_ = false;
};

}  // namespace safednn::detail
