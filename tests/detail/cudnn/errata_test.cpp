// The table is a function of the platform and the job alone, so none of this needs a GPU.

#include <safednn/detail/cudnn/algorithms.hpp>
#include <safednn/detail/cudnn/objections.hpp>
#include <safednn/detail/planner/call_definition.hpp>
#include <safednn/detail/planner/route.hpp>

#include "support/operands.hpp"

namespace errata_test {

using namespace sd::detail;  // NOLINT(google-build-using-namespace)

Platform on(int architecture, std::size_t cudnn = 91900, std::size_t cublas = 130100) {
  Platform platform{architecture, 132, cudnn, cublas};
  platform.has_part_of_gpu = false;
  return platform;
}

bool forbids(const Platform& platform, const Job& job) {
  return find_erratum(platform, job) != nullptr;
}

ConvolutionJob convolution(Pass pass, std::size_t rank, std::optional<std::int64_t> engine,
                           sd::DataType type = sd::DataType::float32) {
  ConvolutionJob job{pass, type, lifted(sd::Window(), rank), {8, 8, 1}, 8};
  job.engine = engine;
  return job;
}

TEST_CASE("every erratum has a fault, a source, and a platform on which it holds") {
  for (const gsl::span<const Erratum> table : errata::tables) {
    for (const Erratum& erratum : table) {
      CAPTURE(erratum.fault);
      CHECK(std::string_view(erratum.fault).size() > 10);
      CHECK(std::string_view(erratum.source).size() > 10);
      CHECK(erratum.versions.first < erratum.versions.end);
      CHECK(erratum.architectures.first < erratum.architectures.end);
    }
  }
}

TEST_CASE("an engine's erratum holds for its pass, rank, versions and GPUs only") {
  const ConvolutionJob forward_3d = convolution(Pass::forward, 3, 23);
  CHECK(forbids(on(90, 90800), forward_3d));
  CHECK(forbids(on(80, 91501), forward_3d));
  CHECK_FALSE(forbids(on(90, 91600), forward_3d));
  CHECK_FALSE(forbids(on(90, 91400), convolution(Pass::forward, 2, 23)));
  CHECK_FALSE(forbids(on(90, 91400), convolution(Pass::forward, 3, std::nullopt)));
  CHECK(forbids(on(90), convolution(Pass::backward_data, 3, 23)));

  const ConvolutionJob five = convolution(Pass::forward, 2, 5);
  CHECK_FALSE(forbids(on(86, 92200), five));
  CHECK(forbids(on(86, 92301), five));
  CHECK(forbids(on(90, 92302), five));
  CHECK_FALSE(forbids(on(86, 92400), five));

  CHECK(forbids(on(90), convolution(Pass::forward, 2, 47, sd::DataType::float16)));
  CHECK_FALSE(forbids(on(90), convolution(Pass::backward_data, 2, 47, sd::DataType::float16)));

  ConvolutionJob with_bias = convolution(Pass::forward, 2, 26);
  CHECK_FALSE(forbids(on(90), with_bias));
  with_bias.fused = true;
  CHECK(forbids(on(90), with_bias));

  ConvolutionJob gradient = convolution(Pass::backward_filter, 2, 67);
  CHECK_FALSE(forbids(on(90), gradient));
  gradient.misaligned = true;
  CHECK(forbids(on(90), gradient));
}

TEST_CASE("an engine that trades without saying so needs the same setting as those that say it") {
  const auto needs = [](const ConvolutionJob& job, const sd::Policy& setting) {
    return forbids(on(90), job) && find_erratum(on(90), job, setting) == nullptr;
  };
  const sd::Policy plain;
  CHECK(needs(convolution(Pass::backward_filter, 2, 17), plain.allow_winograd()));
  CHECK_FALSE(needs(convolution(Pass::backward_filter, 2, 17), plain.allow_fft()));
  CHECK(needs(convolution(Pass::forward, 3, 4), plain.allow_fft()));
  ConvolutionJob overhanging = convolution(Pass::backward_data, 2, 50);
  CHECK(needs(overhanging, plain.allow_fft()));
  overhanging.window[0].size = 7;
  CHECK(find_erratum(on(90), overhanging, plain.allow_fft()) != nullptr);
  CHECK(needs(convolution(Pass::backward_filter, 2, 47, sd::DataType::bfloat16),
              plain.allow_reduced_precision_sums()));

  ConvolutionJob grouped = convolution(Pass::forward, 2, 22, sd::DataType::float16);
  grouped.tensor_cores = true;
  CHECK_FALSE(forbids(on(90), grouped));
  grouped.groups = 8;
  CHECK(needs(grouped, plain.allow_nan_spread()));
  grouped.engine = 45;
  CHECK_FALSE(forbids(on(90), grouped));

  ConvolutionJob strided = convolution(Pass::backward_data, 2, 57, sd::DataType::float16);
  strided.tensor_cores = true;
  strided.window[0].stride = strided.window[0].size = 2;
  CHECK_FALSE(forbids(on(90), strided));
  strided.window[0].size = 3;
  CHECK(needs(strided, plain.allow_nan_spread()));
}

TEST_CASE("an engine that hands its product to cuBLASLt is kept from sums that a split may cut") {
  ConvolutionJob job = convolution(Pass::backward_filter, 2, 62, sd::DataType::float16);
  job.terms = 2561;
  CHECK(forbids(on(90), job));
  CHECK_FALSE(forbids(on(80), job));
  job.terms = 2560;
  CHECK_FALSE(forbids(on(90), job));
}

TEST_CASE("the engines that call cuBLAS on sm_120 follow its version, not cuDNN's") {
  const ConvolutionJob job = convolution(Pass::backward_data, 2, GENERATE(58, 63));
  CHECK(forbids(on(120, 92500, 130600), job));
  CHECK_FALSE(forbids(on(120, 91400, 130601), job));
  CHECK_FALSE(forbids(on(100, 92500, 130600), job));
  CHECK(forbids({120, 170}, job) == (installed_cublas_version() < 130601));
}

TEST_CASE("only a dilated data gradient with three strides is kept from an older cuDNN") {
  const auto crashes = [](Pass pass, const sd::PerAxis& stride, int dilation, std::size_t version) {
    const auto builder = sd::convolution<float>().input({1, 1, 8, 8, 8}).filter({1, 1, 2, 2, 2});
    return forbids(on(90, version), job_of(pass, builder.stride(stride).dilation(dilation).spec()));
  };
  CHECK(crashes(Pass::backward_data, 2, 2, 91400));
  CHECK_FALSE(crashes(Pass::backward_data, 2, 2, 91900));
  CHECK_FALSE(crashes(Pass::backward_data, 2, 1, 91400));
  CHECK_FALSE(crashes(Pass::backward_data, {2, 1, 2}, 2, 91400));
  CHECK_FALSE(crashes(Pass::forward, 2, 2, 91400));
}

TEST_CASE("a split is forbidden only if it leaves terms over after whole tiles") {
  const auto split = [](std::int64_t terms, std::int64_t splits, int algorithm = 66) {
    return ProductJob{sd::DataType::float16, 64, 64, terms, 0, false, algorithm, splits};
  };
  CHECK(forbids(on(90), split(2561, 10)));
  CHECK(forbids(on(100), split(2569, 10)));
  CHECK(forbids(on(90, 91900, 120603), split(2561, 10)));
  CHECK_FALSE(forbids(on(90, 91900, 120600), split(2561, 10)));
  CHECK_FALSE(forbids(on(80), split(2561, 10)));
  CHECK_FALSE(forbids(on(90), split(2560, 10)));
  CHECK_FALSE(forbids(on(90), split(2570, 10)));
  CHECK_FALSE(forbids(on(90), split(2561, 9)));
  CHECK_FALSE(forbids(on(90), split(2561, 10, 21)));
}

TEST_CASE("an older cuBLAS is not given the bias of a single row, which a kernel then adds") {
  const auto steps = [](std::int64_t rows, std::size_t cublas) {
    const auto spec = sd::linear<float>().input({rows, 64}).weight({64, 64}).bias().spec();
    Route route(sd::Policy(), on(90, 91900, cublas));
    sd::detail::calls_of(spec).at(0).routes().at(0).write(route);
    return route.steps().size();
  };
  CHECK(steps(1, 120803) == 2);
  CHECK(steps(1, 120804) == 1);
  CHECK(steps(2, 120803) == 1);
}

TEST_CASE("flash attention is kept from the versions of cuDNN in which it is wrong") {
  const auto version = GENERATE(as<std::size_t>(), 90900, 91000, 91001, 91002, 91300, 91400, 91401);
  CAPTURE(version);
  const bool always = version == 91000 || version == 91001;
  AttentionJob plain, masked, sliding;
  masked.plain = false;
  sliding.sliding_window = true;
  CHECK(forbids(on(90, version), plain) == always);
  CHECK(forbids(on(90, version), masked) == (always || version == 90900));
  CHECK(forbids(on(90, version), sliding) == (always || version == 90900 || version == 91400));
}

TEST_CASE("attention with one query is kept from SM 10.x and 11.x where it is wrong") {
  const auto version = GENERATE(as<std::size_t>(), 91801, 91900, 92400, 92401, 92500, 92501);
  const int architecture = GENERATE(90, 100, 103, 110, 120);
  CAPTURE(version, architecture);
  CHECK(forbids(on(architecture, version), AttentionJob{1}) ==
        (architecture != 90 && architecture != 120 &&
         (version == 91900 || version == 92400 || version == 92500)));
  CHECK_FALSE(forbids(on(architecture, version), AttentionJob{2}));
}

TEST_CASE("flash attention's deterministic backward pass is kept to where it is known to be so") {
  const AttentionJob usual{128, true, false}, deterministic{128, true, true};
  CHECK(forbids(on(120, 91800), AttentionJob{128}));
  CHECK_FALSE(forbids(on(120, 91801), usual));
  CHECK(forbids(on(120), deterministic));
  CHECK(forbids(on(89), deterministic));
  CHECK_FALSE(forbids(on(89), usual));
  CHECK_FALSE(forbids(on(90, 91400), deterministic));
  CHECK(forbids(on(100, 91800), deterministic));
  CHECK_FALSE(forbids(on(100, 91801), deterministic));
  AttentionJob dropping = deterministic;
  dropping.dropout = 0.25;
  CHECK(forbids(on(100), dropping));
  CHECK_FALSE(forbids(on(90), dropping));
}

TEST_CASE("one query is kept from flash attention with dropout, or if causal and grouped") {
  AttentionJob causal{1}, dropping{1};
  causal.causal = true;
  dropping.dropout = 0.25;
  CHECK(forbids(on(90, 90900), causal));
  CHECK_FALSE(forbids(on(90, 91002), causal));
  CHECK(forbids(on(90, 92900), dropping));
  causal.grouped = true;
  CHECK(forbids(on(90, 92900), causal));
  causal.queries = dropping.queries = 2;
  CHECK_FALSE(forbids(on(90, 90900), causal));
  CHECK_FALSE(forbids(on(90, 92900), dropping));
}

TEST_CASE("heads of over 128 are kept to the GPUs and versions that take them") {
  AttentionJob large{128};
  large.key_size = large.value_size = 256;
  CHECK(forbids(on(80, 90900), large));
  CHECK_FALSE(forbids(on(90, 90900), large));
  CHECK_FALSE(forbids(on(80, 91002), large));
  CHECK(forbids(on(107, 92500), large));
  CHECK_FALSE(forbids(on(107, 92501), large));
  CHECK_FALSE(forbids(on(103, 92500), large));
  large.backward = true;
  for (const int architecture : {80, 89, 90, 100, 120})
    CHECK(forbids(on(architecture, 92900), large) == (architecture != 90));
  CHECK_FALSE(forbids(on(80), AttentionJob{128, true}));
}

TEST_CASE("SM 10.x is kept from wide values and a float bias where it gets them wrong") {
  const auto version = GENERATE(as<std::size_t>(), 92300, 92301, 92700, 92800, 92900);
  const int architecture = GENERATE(90, 100, 103, 120);
  CAPTURE(version, architecture);
  AttentionJob wide{128}, biased{128};
  wide.value_size = 256;
  biased.bias = biased.float_bias = true;
  CHECK(forbids(on(architecture, version), wide) ==
        (architecture / 10 == 10 && version >= 92301 && version < 92900));
  CHECK(forbids(on(architecture, version), biased) ==
        (architecture / 10 == 10 && version >= 92800));
}

TEST_CASE("flash attention's dropout is kept to where it works, and is not rounded") {
  AttentionJob job{128};
  job.dropout = 0.1;
  for (const std::size_t version : {91002U, 91100U, 91301U, 91400U})
    CHECK(forbids(on(90, version), job) == (version == 91100 || version == 91301));
  CHECK(forbids(on(100), job));
  job.dropout = 0.125;
  job.bias = true;
  CHECK_FALSE(forbids(on(100), job));
  job.backward = true;
  CHECK(forbids(on(100), job));
  CHECK_FALSE(forbids(on(90), job));
}

TEST_CASE("an attention's heads, mask and dropout reach the errata") {
  const auto refusal = [](const auto& builder) {
    return builder.policy(sd::Policy().only_route("flash")).check(sd::GpuProfile::h100()).error;
  };
  const sd::Shape keys{2, 2, 256, 64};
  const auto one = sd::attention<sd::half>().query({2, 2, 1, 64}).key(keys).value(keys);
  CHECK_THAT(refusal(one.query({2, 4, 1, 64}).causal()), ContainsSubstring("grouped heads"));
  CHECK_THAT(refusal(one.causal()), !ContainsSubstring("grouped heads"));
  CHECK_THAT(refusal(one.dropout(0.25).seed(1)), ContainsSubstring("no dropout for one query"));
}

TEST_CASE("under an MPS limit, Hopper's 16-bit products are kept from algorithm 66") {
  constexpr sd::DataType half = sd::DataType::float16;
  ProductJob fused{half, 64, 64, 64};
  fused.through_cudnn = true;
  const Job job = GENERATE_COPY(as<Job>(), ProductJob{half, 64, 64, 64, 0, false, 66}, fused,
                                InnerProductJob{half, 64}, convolution(Pass::forward, 2, 58, half));
  const auto limited = [](Platform platform) {
    platform.has_part_of_gpu = true;
    return platform;
  };
  CHECK(forbids(limited(on(90)), job));
  CHECK_FALSE(forbids(on(90), job));
  CHECK_FALSE(forbids(limited(on(100)), job));
  CHECK_FALSE(forbids(limited(on(90, 91900, 120600)), job));
  CHECK_FALSE(forbids(limited(on(90)), ProductJob{half, 64, 64, 64, 0, false, 21}));
  CHECK_FALSE(forbids(limited(on(90)), InnerProductJob{sd::DataType::float32, 64}));
}

TEST_CASE("cuBLAS 13.6.0's algorithm 68 is kept from a matrix of 2^31 elements") {
  const auto product = [](std::int64_t rows, int algorithm) {
    constexpr sd::DataType type = sd::DataType::float32;
    ProductJob job = product_job({0, type, sd::Layout::strided({rows, 2}, {16, 1}), 16},
                                 {1, type, {2, 1}, 16}, {2, type, {rows, 1}, 16});
    job.algorithm = algorithm;
    return job;
  };
  CHECK(forbids(on(90, 91900, 130600), product(1 << 27, 68)));
  CHECK_FALSE(forbids(on(90, 91900, 130600), product((1 << 27) - 1, 68)));
  CHECK_FALSE(forbids(on(90, 91900, 130600), product(1 << 27, 13)));
  CHECK_FALSE(forbids(on(90, 91900, 130601), product(1 << 27, 68)));
}

TEST_CASE("SM 12.x gets cuDNN's fused products only from 9.23.1") {
  ProductJob job{sd::DataType::float16, 64, 64, 64};
  CHECK_FALSE(forbids(on(120, 92300), job));
  job.through_cudnn = true;
  CHECK(forbids(on(120, 92300), job));
  CHECK_FALSE(forbids(on(120, 92301), job));
  CHECK_FALSE(forbids(on(100, 92300), job));
}

TEST_CASE("cuDNN before 9.11 is not given a profile of Blackwell") {
  CHECK(forbids(on(100, 91002), ProfileJob()));
  CHECK_FALSE(forbids(on(100, 91100), ProfileJob()));
  CHECK_FALSE(forbids(on(90, 90800), ProfileJob()));
}

TEST_CASE("the persistent recurrent kernel needs 98 SMs") {
  CHECK(forbids({80, 56}, PersistentRecurrentJob()));
  CHECK_FALSE(forbids({80, 98}, PersistentRecurrentJob()));
}

TEST_CASE("an algorithm of the descriptor calls needs the setting for what it trades") {
  const auto objection = [](auto algorithm, sd::DataType type, const sd::Policy& policy) {
    const char* const text = objection_to(algorithm, type, policy);
    return std::string(text != nullptr ? text : "");
  };
  const sd::DataType wide = sd::DataType::float32, narrow = sd::DataType::float16;
  const sd::Policy plain;
  constexpr auto fft = CUDNN_CONVOLUTION_FWD_ALGO_FFT_TILING;
  constexpr auto winograd = CUDNN_CONVOLUTION_BWD_FILTER_ALGO_WINOGRAD_NONFUSED;
  constexpr auto atomics = CUDNN_CONVOLUTION_BWD_DATA_ALGO_0;
  CHECK_THAT(objection(fft, wide, plain.allow_winograd()), ContainsSubstring("allow_fft()"));
  CHECK(objection(fft, wide, plain.allow_fft()).empty());
  CHECK_THAT(objection(winograd, wide, plain.allow_fft()), ContainsSubstring("allow_winograd()"));
  CHECK(objection(winograd, wide, plain.allow_winograd()).empty());
  CHECK(objection(atomics, wide, plain).empty());
  CHECK_THAT(objection(atomics, wide, plain.deterministic()), ContainsSubstring("deterministic"));
  CHECK_THAT(objection(atomics, narrow, plain), ContainsSubstring("reduced_precision_sums()"));
  CHECK_REFUSED(strictest(plain, plain.allow_fft()), sd::InvalidArgument, "builder's policy()");
  CHECK(message(plain.allow_fft().allow_winograd()) == "Policy().allow_fft().allow_winograd()");
}

}  // namespace errata_test
