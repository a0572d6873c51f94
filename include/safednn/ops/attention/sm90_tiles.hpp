#pragma once

// The frame of attention's kernels on Hopper. A block stays on its SM, and takes one item after
// another: 128 rows of its own, which meet the other side's rows a chunk at a time. One warpgroup
// copies both into shared memory, and two multiply them with `wgmma`.
//
// The copies are `cp.async`, not the TMA's, since each row may be in any page or be left out.

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <optional>

#include "safednn/detail/kernels/sm90.hpp"
#include "safednn/ops/attention/fragments.hpp"

namespace safednn::detail {

/// The rest of the kernel defines `others_of`, `fetch_own`, `fetch_others` and `consume`.
inline constexpr const char* sm90_attention_source = R"cuda(
  constexpr int OWN_ROWS = 128, WARPS = OWN_ROWS / 16;

  // Rows lie in panels of 64 columns.
  constexpr unsigned bytes_of(int rows, int columns) { return (columns + 63) / 64 * rows * 128; }

  struct Item {
    index batch, head, top;  // The head is a key head. The top is negative after the last item.
    Range others;
  };

  struct Notes {
    int64_t own_barriers[OWN_BUFFERS][2], barriers[SLOTS][2];
    Item items[OWN_BUFFERS];
    unsigned tickets[2];
  };

  struct Slot {
    unsigned address;
    int number;
    Barrier full, empty;

    // Once this thread's copies have landed.
    void hand_over() const {
      const unsigned at = full.address;
      asm volatile("cp.async.mbarrier.arrive.noinc.shared.b64 [%0];" ::"r"(at) : "memory");
    }
    void release() const { empty.arrive_if(threadIdx.x % 32 == 0); }
  };

  template <int COUNT, unsigned BYTES>
  struct Ring {
    unsigned memory, barriers, phase = 0;
    int next = 0;

    Slot slot(int i) const {
      return {memory + i * BYTES, i, {barriers + i * 16}, {barriers + i * 16 + 8}};
    }
    void start(int arrivals) const {
      for (int i = 0; i < COUNT; ++i) slot(i).full.start(arrivals), slot(i).empty.start(WARPS);
    }
    Slot advance() {
      const Slot taken = slot(next);
      if (++next == COUNT) next = 0, phase ^= 1;
      return taken;
    }
    Slot to_fill() {
      slot(next).empty.wait(phase ^ 1);
      return advance();
    }
    // `wgmma` sees its rows only after a `fence_async_proxy()`.
    Slot filled() {
      slot(next).full.wait(phase);
      return advance();
    }
  };
  using Chunks = Ring<SLOTS, SLOT_BYTES>;

  struct Row {
    const T* at;
    bool exists;  // Or else it is zeros.
  };

  template <int ROWS, int SIZE, class RowAt>
  __forceinline__ void fetch_rows(unsigned to, RowAt row_at) {
    const int word = threadIdx.x % 8, top = threadIdx.x / 8;
    Row rows[ROWS / 16];
#pragma unroll
    for (int i = 0; i < ROWS / 16; ++i) rows[i] = row_at(top + i * 16);
#pragma unroll
    for (int i = 0; i < ROWS / 16; ++i) {
#pragma unroll
      for (int left = 0; left < SIZE; left += 64) {
        const int column = left + word * 8;
        if (left + 64 > SIZE && column >= (SIZE + 15) / 16 * 16) continue;
        copy_word(word_in(to, top, word) + bytes_of(ROWS, left) + i * 16 * 128, rows[i].at + column,
                  rows[i].exists && (left + 64 <= SIZE || column < SIZE));
      }
    }
  }

  // For a kernel whose own rows are queries.
  Range keys_seen(const Arguments& a, Spot spot) {
    return seen_by(a, spot.batch, a.groups[0].quotient(spot.top),
                   a.groups[0].quotient(spot.top + OWN_ROWS - 1) + 1);
  }
#define FETCH_QUERIES(x, SIZE, to, item)                                                  \
    fetch_rows<OWN_ROWS, SIZE>(to, [&](int row) {                                           \
      const index query = a.groups[0].quotient(item.top + row);                             \
      const index head = (item.head - query) * index(a.group) + item.top + row;             \
      return Row{QUERY_ROW(x, item.batch, head, query), query < queries_of(a, item.batch)}; \
    })
#define FETCH_KEYS(x, SIZE, slot, item, first)                   \
    fetch_rows<CHUNK, SIZE>(slot.address, [&](int row) {           \
      const bool exists = first + row < item.others.end;           \
      const index key = IS_LOOKED_UP && !exists ? 0 : first + row; \
      return Row{KEY_ROW(x, item.batch, item.head, key),           \
                 exists && !is_masked_out(a, item.batch, key)};    \
    });                                                            \
    slot.hand_over()

  // The first of a multiplying warp's rows.
  int warps_top() { return threadIdx.x / 32 * 16 - 64; }

  // Starts the products of the warpgroup's own rows with those of a chunk.
  template <int TERMS>
  __forceinline__ void start_scores(Scores& products, unsigned own, unsigned chunk) {
    const int64_t left = wgmma_operand(own, false, 0), right = wgmma_operand(chunk, false, 0);
    wgmma_fence();
    multiply_rows<0>(products[0], left, right);
#pragma unroll
    for (int d = 16; d < TERMS; d += 16) {
      const auto step = [&](int rows) { return (bytes_of(rows, d / 64 * 64) + d % 64 * 2) / 16; };
      multiply_rows(products[0], left + step(OWN_ROWS), right + step(CHUNK));
    }
    wgmma_commit();
  }

  struct Weights {
    unsigned pairs[CHUNK / 16][4];

    __forceinline__ void round(const Scores& weights) {
#pragma unroll
      for (int i = 0; i < CHUNK / 4; ++i) {
        pairs[i / 4][i % 4] = RoundedWeights(weights, i / 4 * 16).pairs[i % 4];
        asm volatile("" : "+r"(pairs[i / 4][i % 4])::"memory");
      }
    }

    // Starts to add the rows of a chunk, each times its weight.
    template <int EIGHTS>
    __forceinline__ void start_sum(float (&sums)[EIGHTS][4], unsigned chunk) const {
      const int64_t right = wgmma_operand(chunk, true, CHUNK * 128);
      pin<EIGHTS * 4>(sums[0]);
      wgmma_fence();
#pragma unroll
      for (int i = 0; i < CHUNK / 16; ++i) {
        if constexpr (EIGHTS * 8 == WIDTH)
          weigh_values(sums[0], pairs[i], right + i * 128);
        else
          weigh_keys(sums[0], pairs[i], right + i * 128);
      }
      wgmma_commit();
    }
  };

  // Until all but the LATEST products that were started are in their `sums`.
  template <int LATEST, int EIGHTS>
  __forceinline__ void await_sums(float (&sums)[EIGHTS][4]) {
    wgmma_wait<LATEST>();
    pin<EIGHTS * 4>(sums[0]);
  }

  Range others_of(const Arguments& a, Spot spot);
  __forceinline__ void fetch_own(const Arguments& a, const Item& item, unsigned to);
  __forceinline__ void fetch_others(const Arguments& a, const Item& item, Chunks& chunks);
  __forceinline__ void consume(const Arguments& a, const Item& item, unsigned own, Slot own_slot,
                               Chunks& chunks);

  // As many heads as fit the L2 cache go abreast, with the longest work of each first.
  Item item_at(const Arguments& a, index number) {
    const index slots = a.extent[2].value, abreast = a.abreast, heads = a.extent[1].value;
    const index first = number / (abreast * slots) * abreast, rest = number - first * slots;
    const index width = min(abreast, index(a.extent[0].value) * heads - first),
                head = first + rest % width;
    const Spot spot = OWN_ARE_KEYS ? locate(key_side(a), head / heads, rest / width, OWN_ROWS)
                                   : locate(query_side(a), head / heads, slots - 1 - rest / width,
                                            OWN_ROWS, a.group);
    return {spot.batch, head % heads, spot.top, others_of(a, spot)};
  }

  // Items of unequal length go to whichever block is free.
  index next_number(const Arguments& a, index number, unsigned& ticket) {
    if (!a.shares_counter) return number + gridDim.x;
    if (threadIdx.x == 0) ticket = atomicAdd((unsigned*)a.counter, 1);
    asm volatile("bar.sync 3, 128;" ::: "memory");
    return ticket + gridDim.x;
  }

  void compute(const Arguments& a, index, index, index, index) {
    extern __shared__ __align__(1024) unsigned char memory[];
    Notes& notes = *(Notes*)(memory + NOTES_AT);
    const auto address = [](const void* of) { return unsigned(__cvta_generic_to_shared(of)); };
    Ring<OWN_BUFFERS, OWN_BYTES> own{address(memory), address(notes.own_barriers)};
    Chunks chunks{own.memory + unsigned(OWN_BUFFERS * OWN_BYTES), address(notes.barriers)};
    if (threadIdx.x == 0) own.start(128 + 1), chunks.start(128);
    __syncthreads();
    await_earlier_kernels();
    check_sequences(a), check_pages(a);

    const int warpgroup = __shfl_sync(~0u, threadIdx.x / 128, 0);
    if (warpgroup == 0) {
      asm volatile("setmaxnreg.dec.sync.aligned.u32 40;");
      for (index number = blockIdx.x, turn = 0;;
           number = next_number(a, number, notes.tickets[turn ^= 1])) {
        const bool is_over = number >= index(a.rows);
        const Item item = is_over ? Item{0, 0, -1} : item_at(a, number);
        if (!is_over && item.top < 0) continue;
        const Slot slot = own.to_fill();
        if (threadIdx.x == 0) notes.items[slot.number] = item;
        slot.full.arrive_if(threadIdx.x == 0);
        if (!item.others.is_empty()) fetch_own(a, item, slot.address);
        slot.hand_over();
        if (is_over) break;
        if (!item.others.is_empty()) fetch_others(a, item, chunks);
      }
      asm volatile("cp.async.wait_all;" ::: "memory");
    } else {
      asm volatile("setmaxnreg.inc.sync.aligned.u32 232;");
      for (;;) {
        const Slot slot = own.filled();
        const Item item = notes.items[slot.number];
        __syncwarp();
        if (item.top < 0) break;
        consume(a, item, slot.address + (warpgroup - 1) * 64 * 128, slot, chunks);
      }
    }
  }
)cuda";

/// How one of those kernels shares its work out.
class Sm90Attention {
 public:
  static constexpr std::int64_t own_rows = 128;

  /// Each of its `own` rows takes part in that many `products` with each of the others.
  Sm90Attention(const AttentionPass& pass, Rows own, std::int64_t chunk, double products,
                const Capacity& gpu)
      : pass_(pass),
        of_keys_(own == Rows::keys),
        chunk_(chunk),
        products_(products),
        gpu_(gpu),
        slots_(of_keys_ ? slots_for(pass.scores, own, pass.k.shape(), own_rows)
                        : slots_for(pass.scores, own, pass.q.shape(), own_rows, pass.group())) {}

  /// Whether the blocks take their items from a counter, which must start at 0.
  [[nodiscard]] bool shares_counter() const {
    const Scores& scores = pass_.scores;
    const std::int64_t items = slots_.element_count();
    return (scores.has_lengths() || scores.keys_after() || scores.keys_before()) &&
           items > gpu_.multiprocessors && items < 1 << 30;
  }

  /// `counter` is one `int32_t`.
  [[nodiscard]] KernelCall kernel(const char* name, const char* body,
                                  const TensorRef& counter) const {
    KernelCall call = fragments_kernel(name, message(sm90_attention_source, body), pass_, slots_,
                                       /*threads=*/384, chunk_);
    const DataType type = pass_.q.type;
    use_hopper(call, type);
    define_wgmma(call, "multiply_rows", type, chunk_, {}, false);
    define_wgmma(call, "weigh_keys", type, round_up<std::int64_t>(head(), 16), {false, true}, true);
    define_wgmma(call, "weigh_values", type, round_up<std::int64_t>(value(), 16), {false, true},
                 true);
    call.define("#define CHECKS_LATER");
    call.await_by_itself();
    call.constant("IS_LOOKED_UP", pass_.pages || pass_.mask ? 1 : 0);
    call.constant("OWN_ARE_KEYS", of_keys_ ? 1 : 0);
    call.tensor("counter", counter);
    call.index_argument("shares_counter", shares_counter() ? 1 : 0);
    call.index_argument("abreast", heads_abreast());
    lay_out_memory(call);
    call.set_effort(effort(call.effort().bytes));
    return call;
  }

 private:
  [[nodiscard]] std::int64_t head() const { return pass_.q.shape()[3]; }
  [[nodiscard]] std::int64_t value() const { return pass_.v.shape()[3]; }

  /// The own rows, the chunks, the facts of each chunk of queries, and the notes.
  void lay_out_memory(KernelCall& call) const {
    constexpr std::int64_t notes = 1024, room = (227 << 10) - notes, least_slots = 4,
                           most_slots = 8;
    const auto row_bytes = [](std::int64_t size) { return round_up<std::int64_t>(size, 64) * 2; };
    const std::int64_t own =
        own_rows * (row_bytes(head()) + (pass_.gradients ? row_bytes(value()) : 0));
    const std::int64_t slot = chunk_ * row_bytes(std::max(head(), value())),
                       facts = of_keys_ ? chunk_ * 16 : 0;
    const std::int64_t buffers = 2 * own + least_slots * (slot + facts) <= room ? 2 : 1;
    const std::int64_t slots = std::min(most_slots, (room - buffers * own) / (slot + facts));
    const std::int64_t facts_at = buffers * own + slots * slot;
    call.constant("OWN_BYTES", own);
    call.constant("OWN_BUFFERS", buffers);
    call.constant("SLOT_BYTES", slot);
    call.constant("SLOTS", slots);
    call.constant("FACTS_AT", facts_at);
    call.constant("NOTES_AT", facts_at + slots * facts);
    call.make_persistent(facts_at + slots * facts + notes);
  }

  [[nodiscard]] std::int64_t heads_abreast() const {
    const std::int64_t heads = slots_[0] * slots_[1];
    const std::int64_t rows =
        of_keys_ ? pass_.q.shape()[2] * pass_.group() : pass_.scores.shape()[3];
    const auto fitting = static_cast<std::int64_t>(gpu_.cache_bytes / 3 / counted(rows) /
                                                   counted(2 * (head() + value())));
    const std::int64_t most =
        shares_counter() ? std::max(fitting, divide_up(2 * gpu_.multiprocessors, slots_[2])) : 1;
    return divide_up(heads, divide_up(heads, most));
  }

  [[nodiscard]] Effort effort(double bytes) const {
    const TypicalSequence typical(pass_.scores);
    const double group = counted(pass_.group()), chunk = counted(chunk_);
    const double tiles =
        std::ceil((of_keys_ ? typical.keys : typical.queries * group) / counted(own_rows));
    const double items = tiles * counted(pass_.scores.sequences() * slots_[1]);
    const double others = of_keys_ ? typical.queries : typical.keys;
    const double whole = std::ceil(others / chunk),
                 chunks = std::min(whole, others * typical.share / chunk + 1);
    const double multiplying =
        products_ *
        counted(round_up<std::int64_t>(head(), 16) + round_up<std::int64_t>(value(), 16)) / 32;
    const double scoring = instructions_per_score(pass_.scores) * (pass_.gradients ? 3.8 : 2.75);
    const double per_chunk =
        (of_keys_ ? group : 1) * chunk * std::hypot(1.35 * multiplying, scoring);
    const double share = items / counted(gpu_.multiprocessors), per_item = 1500;
    const double cycles =
        shares_counter() ? std::max(share * (chunks * per_chunk + per_item),
                                    whole * per_chunk * std::min(2 * typical.share, 1.0))
                         : std::ceil(share) * (std::min(whole, 2 * chunks) * per_chunk + per_item);
    return {bytes, 1, (pass_.gradients ? 1.1 : 1) * cycles + 3500};
  }

  const AttentionPass& pass_;
  bool of_keys_;
  std::int64_t chunk_;
  double products_;
  Capacity gpu_;
  Shape slots_;
};

}  // namespace safednn::detail
