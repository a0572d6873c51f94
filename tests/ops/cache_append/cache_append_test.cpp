#include <numeric>

#include "support/kernels.hpp"
#include "support/operands.hpp"

namespace cache_append_test {

using Integers = sd::HostTensor<std::int32_t>;
using Places = sd::reference::CachePlaces;

Integers row_of(const std::vector<std::int32_t>& values) {
  return {sd::Shape{values.size()}, values};
}

sd::Extras<void> uploaded(const sd::Context& gpu, const sd::CacheAppendSpec& spec,
                          const Places& places) {
  sd::Extras<void> extras{sd::positions(gpu.upload(places.positions))};
  if (places.query_lengths) extras.add(sd::query_lengths(gpu.upload(*places.query_lengths)));
  if (places.query_offsets) extras.add(sd::query_offsets(gpu.upload(*places.query_offsets)));
  if (places.pages) extras.add(sd::pages(gpu.upload(*places.pages, *spec.pages())));
  return extras;
}

TEST_CASE("an append's reference writes padded, packed and paged tokens") {
  const auto after = [](const auto& builder, const Places& places) {
    const sd::CacheAppendSpec spec = builder.spec();
    return sd::reference::forward(spec, sd::HostTensor<float>(spec.input().shape(), {1, 2, 3, 4}),
                                  sd::HostTensor<float>(spec.cache().shape()), places)
        .values();
  };
  using Cache = std::vector<float>;
  const auto padded = sd::cache_append<float>().input({2, 1, 2, 1}).cache({2, 1, 3, 1});
  CHECK(after(padded, {row_of({1, 0})}) == Cache{0, 1, 2, 3, 4, 0});
  CHECK(after(padded.query_lengths(), {row_of({-9, 2}), row_of({0, 1})}) ==
        Cache{0, 0, 0, 0, 0, 3});
  CHECK(after(padded.input({1, 1, 4, 1}).query_offsets(2),
              {row_of({2, 0}), {}, row_of({0, 1, 3})}) == Cache{0, 0, 1, 2, 3, 0});
  CHECK(after(padded.cache({3, 1, 2, 1}).pages({2, 2}),
              {row_of({1, 2}), {}, {}, Integers({2, 2}, {2, 0, -1, 1})}) ==
        Cache{2, 0, 3, 4, 0, 1});
  CHECK_REFUSED(after(padded, {row_of({0, 2})}), sd::InvalidArgument, "positions[1] is 2",
                "0 to 1");
  CHECK_REFUSED(after(padded.query_lengths(), {row_of({0, 0})}), sd::InvalidArgument,
                "query_lengths");
}

TEST_CASE("an append's mistakes are refused with their fixes") {
  const auto builder = sd::cache_append<float>().input({2, 3, 4, 8}).cache({2, 3, 16, 8});
  CHECK_REFUSED(sd::cache_append<float>().input({2, 3, 4, 8}).spec(), sd::InvalidArgument,
                ".cache(");
  CHECK_REFUSED(builder.input({2, 4, 8}).spec(), sd::InvalidArgument, "(batch,heads,tokens,width)");
  CHECK_REFUSED(builder.cache({2, 16, 3, 8}).spec(), sd::InvalidArgument, "(2,3,capacity,8)");
  CHECK_REFUSED(builder.cache({2, 3, 3, 8}).spec(), sd::InvalidArgument, "4 tokens", "holds 3");
  CHECK_REFUSED(builder.cache(sd::Layout{16, 8}.broadcast_to({2, 3, 16, 8})).spec(),
                sd::InvalidArgument, "cache");
  CHECK_REFUSED(builder.pages({2, 5}).cache({9, 3, 0, 8}).spec(), sd::InvalidArgument,
                "(pages,3,page size,8)");
  CHECK_REFUSED(builder.pages({3, 5}).spec(), sd::InvalidArgument, "(2,pages per sequence)");
  CHECK_REFUSED(builder.query_offsets(2).spec(), sd::InvalidArgument, "(1,heads,tokens,width)");
  CHECK_REFUSED(builder.input({1, 3, 4, 8}).query_offsets(2).query_lengths().spec(),
                sd::InvalidArgument, "Leave out query_lengths()");
}

TEST_CASE("an append's kernels compile, and new sizes need no other") {
  std::set<std::string> compiled;
  for (const std::int64_t n : {1, 5}) {
    const auto builder = sd::cache_append<sd::half>().input({n, 2, n, 64}).cache({n, 2, 9 * n, 64});
    for (const auto& one : {builder, builder.query_lengths().pages({n, n}),
                            builder.input({1, 2, n, 64}).query_offsets(n)})
      test::compile_kernels(sd::detail::calls_of(one.spec()), compiled);
  }
  CHECK(compiled.size() == 3);
}

TEST_CASE("random cache appends match the reference", "[gpu][sweep]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  test::sweep_families(400, [&](test::Random& random) {
    test::Random family = random.family();
    const sd::DataType type = family.float_type();
    const std::int64_t width = family.pick({1, 6, 64, 128}), form = family.between(0, 2);
    const bool is_padded = form == 1, is_packed = form == 2, is_paged = family.one_in(2);
    const bool is_strided = family.one_in(4);
    const std::int64_t sequences = random.pick({1, 2, 3, 11}), heads = random.between(1, 3);
    const std::int64_t most = random.pick({1, 1, 2, 19}), page = random.pick({1, 3, 16});
    const std::int64_t entries = sd::detail::divide_up(most, page) + random.between(0, 3);

    // What must not be looked at is out of range.
    constexpr std::int32_t unused = -(1 << 30);
    std::vector<std::int32_t> firsts, counts, offsets{0}, table;
    std::vector<std::int32_t> pool(static_cast<std::size_t>(sequences * entries));
    std::iota(pool.begin(), pool.end(), 0);
    for (std::int64_t s = 0; s < sequences; ++s) {
      const std::int64_t count = form == 0 ? most : random.between(0, most),
                         room = entries * page - count;
      const std::int64_t first = random.one_in(3) ? room : random.between(0, room);
      firsts.push_back(count == 0 ? unused : static_cast<std::int32_t>(first));
      counts.push_back(static_cast<std::int32_t>(count));
      offsets.push_back(offsets.back() + counts.back());
      for (std::int64_t entry = 0; entry < entries; ++entry) {
        const auto taken = pool.begin() + random.between(0, sd::Integer(pool.size()) - 1);
        const bool is_used = count > 0 && entry >= first / page && entry * page < first + count;
        table.push_back(is_used ? *taken : unused);
        pool.erase(taken);
      }
    }

    const auto layout = [&](const sd::Shape& shape) {
      if (is_strided) return random.any_strides(shape, false);
      const sd::Layout tokens_first{shape[0], shape[2], heads, width};
      return random.one_in(2) ? sd::Layout(shape) : tokens_first.permuted({0, 2, 1, 3});
    };
    auto builder = sd::cache_append(type)
                       .input(layout({sequences, heads, most, width}))
                       .cache(layout({sequences, heads, entries * page, width}))
                       .query_lengths(is_padded);
    Places places{row_of(firsts)};
    if (is_padded) places.query_lengths = row_of(counts);
    if (is_packed) {
      places.query_offsets = row_of(offsets);
      builder = builder.query_offsets(sequences).input(
          layout({1, heads, offsets.back() + random.between(0, 2), width}));
    }
    if (is_paged) {
      places.pages = Integers({sequences, entries}, table);
      builder = builder.cache(layout({sequences * entries, heads, page, width}))
                    .pages(random.any_strides({sequences, entries}, false));
    }
    const auto append = builder.build(gpu);
    const sd::CacheAppendSpec& spec = append.spec();
    INFO(spec);

    const test::Guarded x(gpu, type, spec.input(), 16, random), cache(gpu, type, spec.cache());
    append.forward(x.view(), cache.view(), uploaded(gpu, spec, places));
    test::Allowance exact;
    exact.takes_nan = true;
    test::check_judgement(test::judge(
        cache.fetch(), sd::reference::forward(spec, x.initial(), cache.initial(), places), exact));
  });
}

TEST_CASE("an append reports what is out of range, and writes nothing for it", "[gpu][memcheck]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  using Cache = std::vector<double>;
  const auto after = [&](const auto& builder, const Places& places, const char* operand,
                         const char* range) {
    const auto append = builder.build(gpu);
    const sd::CacheAppendSpec& spec = append.spec();
    const test::Guarded cache(gpu, spec.type(), spec.cache(), 16,
                              sd::HostTensor<double>(spec.cache().shape()));
    append.forward(gpu.upload(sd::HostTensor<float>(spec.input().shape(), {1, 2, 3, 4})),
                   cache.view(), uploaded(gpu, spec, places));
    CHECK_REFUSED(gpu.synchronize(), sd::InvalidArgument, operand, range);
    return cache.fetch().values();
  };
  constexpr std::int32_t huge = std::numeric_limits<std::int32_t>::max();
  const auto padded =
      sd::cache_append(sd::DataType::float32).input({2, 1, 2, 1}).cache({2, 1, 3, 1});
  for (const std::int32_t bad : {-1, 2, huge})
    CHECK(after(padded, {row_of({bad, 1})}, "positions", "0 to 1") == Cache{0, 0, 0, 0, 3, 4});
  for (const std::int32_t bad : {-1, 3, huge}) {
    CHECK(after(padded.query_lengths(), {row_of({0, 0}), row_of({1, bad})}, "query_lengths",
                "0 to 2") == Cache{1, 0, 0, 0, 0, 0});
    CHECK(after(padded.cache({3, 1, 2, 1}).pages({2, 1}),
                {row_of({0, 0}), {}, {}, Integers({2, 1}, {bad, 1})}, "pages",
                "0 to 2") == Cache{0, 0, 3, 4, 0, 0});
  }
  const auto packed = padded.input({1, 1, 4, 1}).cache({2, 1, 4, 1}).query_offsets(2);
  for (const Integers& bad : {row_of({1, 2, 4}), row_of({-huge, 2, 4}), row_of({0, 3, 2}),
                              row_of({0, huge, 4}), row_of({0, 2, 5})})
    after(packed, {row_of({0, 0}), {}, bad}, "query_offsets", "which must be from");
}

TEST_CASE("a tuned append repeats its bits with more entries than pages", "[gpu]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  const auto append =
      sd::cache_append<sd::half>().input({8, 8, 64, 128}).cache({256, 8, 16, 128}).pages({8, 128});
  CHECK_NOTHROW(append.policy(sd::Policy().tuned().deterministic()).build(gpu));
  CHECK_NOTHROW(gpu.synchronize());
}

TEST_CASE("replays fill a cache that starts unwritten, and attention reads it", "[gpu]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  const bool in_a_graph = GENERATE(false, true);
  const sd::Shape token{1, 2, 1, 8};
  sd::Tensor<double> memory = gpu.uninitialized<double>({1, 3, 2, 8});
  sd::Tensor<double> x = gpu.zeros<double>(token), y = gpu.zeros<double>(token);
  const auto cache = memory.view().permuted({0, 2, 1, 3});
  sd::Tensor<std::int32_t> position = gpu.zeros<std::int32_t>({1}),
                           length = gpu.zeros<std::int32_t>({1});
  const auto query = gpu.zeros<double>(token);  // So the result is the mean of the values.

  const auto append = sd::cache_append<double>().input(token).cache(cache.layout());
  const auto attention =
      sd::attention<double>().query(token).key(cache.layout()).value(cache.layout()).key_lengths();
  const sd::CudaGraph step = [&] {
    if (!in_a_graph) {
      const auto write = append.build(gpu);
      const auto read = attention.build(gpu);
      return sd::CudaGraph(gpu, [&] {
        write.forward(x, cache, sd::positions(position));
        read.forward(query, cache, cache, y, sd::key_lengths(length));
      });
    }
    sd::Graph g;
    const sd::Symbol state = g.state(memory.view()).permuted({0, 2, 1, 3});
    const sd::Symbol added = g.input<double>(token), at = g.input<std::int32_t>({1}),
                     keys = g.input<std::int32_t>({1});
    g.apply_all(append, {added, state}, {sd::positions(at)});
    g.output(g.apply(attention, {g.constant(query), state, state}, {sd::key_lengths(keys)}));
    const sd::FusedGraph both = g.build(gpu);
    return sd::CudaGraph(gpu, [&] { both.forward({x, position, length}, {y}); });
  }();
  for (std::int32_t i = 0; i < 3; ++i) {
    gpu.upload_into(test::filled<double>(token, 2 * i + 2), x);
    gpu.upload_into(row_of({i}), position);
    gpu.upload_into(row_of({i + 1}), length);
    step.replay();
    test::check_matches(gpu.download(y), test::filled<double>(token, i + 2));
  }
  gpu.upload_into(row_of({3}), position);
  step.replay();
  CHECK_REFUSED(gpu.synchronize(), sd::InvalidArgument, "value 3", "fit in the cache", "0 to 2");
}

TEST_CASE("a graph that reads a cache before it appends needs it written", "[gpu]") {
  REQUIRE_GPU();
  const sd::Context gpu;
  sd::Tensor<float> cache = gpu.uninitialized<float>({1, 1, 4, 8});
  sd::Graph g;
  const sd::Symbol state = g.state(cache);
  g.output(state + 1);
  g.apply_all(sd::cache_append<float>(), {g.input<float>({1, 1, 1, 8}), state},
              {sd::positions(g.input<std::int32_t>({1}))});
  CHECK_REFUSED(g.build(gpu), sd::InvalidArgument, "state", "written");
}

}  // namespace cache_append_test
