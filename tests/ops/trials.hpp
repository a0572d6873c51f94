#pragma once

// Runs many plans of one problem, with one upload and one download for them all.

#include <cuda_runtime_api.h>

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <map>
#include <optional>
#include <safednn/detail/planner/context_state.hpp>
#include <safednn/detail/planner/timed_drafts.hpp>
#include <string>
#include <utility>
#include <vector>

#include "support/operands.hpp"

namespace test {

/// Which plans of a call are tried, besides the one that `build()` would take.
struct Breadth {
  bool engines = false;  ///< Every candidate for each step.
  bool routes = false;
  bool compiles = false;  ///< Without it, only those whose code is at hand.
};

/// Plans for the trials of a sweep. The processes that SAFEDNN_SWEEP_CODE gives one folder share
/// the kernels that they compile.
class Drafter {
 public:
  explicit Drafter(const sd::Context& gpu) : context_(*gpu.state()) {}

  [[nodiscard]] std::vector<sd::detail::Draft> drafts(const sd::detail::CallDefinition& call,
                                                      const sd::Policy& policy, Breadth breadth) {
    const Sweep::Timer timer("seconds planning");
    sd::detail::Planner planner({context_.handle.get(), &context_.kernels, nullptr, &store_},
                                policy, call);
    compiles_kernels_ = true;
    compiles_engines_ = breadth.compiles;
    std::vector<sd::detail::Draft> all{planner.first()};
    compiles_kernels_ = breadth.compiles;
    compiles_engines_ = false;
    for (const auto& option : call.routes()) {
      if (!breadth.routes || &option == all[0].option) continue;
      INFO("planning route " << option.name);
      if (auto draft = planner.try_route(option)) all.push_back(std::move(*draft));
    }
    for (const sd::detail::Draft& draft : std::vector(all)) {
      keep_code(draft);
      for (std::size_t step = 0; breadth.engines && step < draft.choices.size(); ++step)
        vary(planner, draft, step, all);
    }
    static_cast<void>(sd::detail::last_cudnn_reason());
    return all;
  }

 private:
  static constexpr std::size_t modest_workspace = 1 << 28;

  static void vary(sd::detail::Planner& planner, sd::detail::Draft draft, std::size_t index,
                   std::vector<sd::detail::Draft>& all) {
    using sd::detail::Source;
    const sd::detail::Step& step = *draft.route->steps()[index];
    if (step.provider == sd::detail::Provider::own) return;
    std::vector<std::string> seen{draft.choices[index].candidate->id()};
    for (const Source source : {Source::heuristics, Source::fallback}) {
      for (const auto& candidate : planner.candidates(step, source)) {
        if (candidate->objection != nullptr || candidate->on_profile == sd::StepStatus::offered ||
            std::count(seen.begin(), seen.end(), candidate->id()) > 0)
          continue;
        seen.push_back(candidate->id());
        INFO("preparing " << seen.back());
        const std::string refusal = sd::detail::Planner::failure_of(
            [&] { draft.choices[index] = planner.prepare(candidate, step, *draft.route, ""); });
        if (refusal.empty() && draft.plan().workspace_bytes() <= modest_workspace)
          all.push_back(draft);
      }
    }
  }

  static bool is_an_engine(const std::string& key) { return key.find("for graph") != key.npos; }

  [[nodiscard]] std::filesystem::path file_of(const std::string& key) const {
    return folder_ / sd::detail::Hash().add(context_.gpu_name).add(key).text();
  }

  [[nodiscard]] std::optional<std::string> find_code(const std::string& key) const {
    if (std::ifstream file(file_of(key), std::ios::binary); file && !folder_.empty())
      return std::string(std::istreambuf_iterator<char>(file), {});
    if (!(is_an_engine(key) ? compiles_engines_ : compiles_kernels_))
      throw sd::Unsupported("it would have to be compiled");
    Sweep::count(is_an_engine(key) ? "engines compiled" : "kernels compiled");
    return std::nullopt;
  }

  void keep_code(const sd::detail::Draft& draft) const {
    for (const sd::detail::Choice& choice : draft.choices) {
      const sd::detail::Executable& step = *choice.executable;
      if (folder_.empty() || !step.compiled || is_an_engine(step.code_key)) continue;
      const std::filesystem::path unfinished = folder_ / std::to_string(process_id());
      std::ofstream(unfinished, std::ios::binary) << step.code();
      std::filesystem::rename(unfinished, file_of(step.code_key));
    }
  }

  sd::detail::ContextState& context_;
  std::filesystem::path folder_ = text_from_environment("SAFEDNN_SWEEP_CODE", "");
  sd::detail::CodeStore store_ = [this](const std::string& key) { return find_code(key); };
  bool compiles_kernels_ = true;
  bool compiles_engines_ = true;
};

/// What one call is given, and what it must give.
struct Exercise {
  /// By name: its inputs, and a result that it adds to.
  std::map<std::string, sd::HostTensor<double>> operands;
  sd::HostTensor<double> expected{sd::Shape()};
  Allowance allowance;
  std::string in_place;  ///< An input that is also the result.
  std::string remark;    ///< On the values, for a fault's report.
};

/// All operands lie in one block, in which every other byte is part of a NaN. So is the workspace
/// at the start of each plan. The calls must outlive it.
class Trials {
 public:
  explicit Trials(const sd::Context& gpu) : gpu_(gpu) {}

  /// For a call with one result.
  void add(const sd::detail::CallDefinition& call, Exercise exercise,
           const std::vector<sd::detail::Draft>& drafts) {
    const auto& parameters = call.parameters();
    std::vector<std::size_t> places(parameters.size());
    const auto values_of = [&](const std::string& name) {
      const auto found = exercise.operands.find(name);
      return found != exercise.operands.end() ? &found->second : nullptr;
    };
    std::size_t result = 0;
    for (std::size_t i = 0; i < parameters.size(); ++i) {
      if (parameters[i].access != sd::detail::Access::read)
        result = i;
      else
        places[i] = place(parameters[i], &exercise.operands.at(parameters[i].name));
    }
    const auto* const initial =
        values_of(exercise.in_place.empty() ? parameters[result].name : exercise.in_place);
    for (const sd::detail::Draft& draft : drafts) {
      places[result] = place(parameters[result], initial);
      for (std::size_t i = 0; i < parameters.size(); ++i) {
        if (parameters[i].name == exercise.in_place) places[i] = places[result];
      }
      runs_.push_back({&call, exercises_.size(), draft, places, result, reserve(margin)});
    }
    exercises_.push_back(std::move(exercise));
  }

  /// Runs every plan, and reports each that is wrong under the name of its `operation`.
  void check(const std::string& operation) {
    Sweep::count("candidates", static_cast<double>(runs_.size()));
    reserve(margin);
    std::vector<std::byte> after = run_all(operation);
    for (const Run& run : runs_) {
      const Exercise& exercise = exercises_[run.exercise];
      Judgement judgement =
          judge(take_result(run, after), exercise.expected, allowance_for(run, exercise));
      if (std::memcmp(&after[run.past_workspace], &image_[run.past_workspace], margin) != 0)
        judgement = {"it wrote past the end of its workspace"};
      if (judgement.ok() || run.refused) continue;
      INFO(run.call->name() << ", " << exercise.remark << ", " << sd::detail::name_of(run.draft));
      check_judgement(judgement, subject_of(operation, run));
    }
    const auto stray = std::mismatch(image_.begin(), image_.end(), after.begin()).first;
    if (stray == image_.end()) return;
    const auto byte = static_cast<std::size_t>(stray - image_.begin());
    const Run& near = *std::find_if(runs_.begin(), runs_.end() - 1, [&](const Run& run) {
      return byte < run.past_workspace + margin;
    });
    Sweep::report(subject_of(operation, near) + ", or a plan near it, strays",
                  sd::detail::message("a write outside the result, ",
                                      std::int64_t(byte - near.places[near.result]),
                                      " bytes from the start of it"));
  }

 private:
  static constexpr std::size_t margin = 512;
  static constexpr std::byte filler{0xff};

  struct Run {
    const sd::detail::CallDefinition* call;
    std::size_t exercise;
    sd::detail::Draft draft;
    std::vector<std::size_t> places;
    std::size_t result;
    std::size_t past_workspace;  ///< Where the bytes that follow its workspace are copied to.
    bool refused = false;
  };

  /// An FFT or Winograd's transform, if the policy allows one, rounds even whole numbers.
  static Allowance allowance_for(const Run& run, const Exercise& exercise) {
    const auto& choices = run.draft.choices;
    if (std::none_of(choices.begin(), choices.end(),
                     [](auto& one) { return one.candidate->inexact; }))
      return exercise.allowance;
    const bool is_double = run.call->parameters()[0].type == sd::DataType::float64;
    return Allowance::rounding(exercise.expected,
                               is_double ? sd::DataType::float32 : sd::DataType::bfloat16, {},
                               4 * std::max(1.0, largest(exercise.expected)));
  }

  /// Without the knobs, by which one engine has many names.
  static std::string subject_of(const std::string& operation, const Run& run) {
    std::string text =
        sd::detail::message(operation, '.', run.call->name(), ", \"", run.draft.option->name, '"');
    for (const sd::detail::Choice& choice : run.draft.choices) {
      const std::string id = choice.candidate->id();
      if (!id.empty() && id.rfind("tile", 0) != 0)
        text += id.rfind("eng", 0) == 0 ? ", " + id.substr(0, id.find('_')) : ", cuBLASLt";
    }
    return text;
  }

  std::size_t reserve(std::size_t bytes) {
    const std::size_t start = sd::detail::round_up(image_.size(), margin) + margin;
    image_.resize(start + bytes, filler);
    return start;
  }

  /// At an address that is no better aligned than the parameter asks.
  std::size_t place(const sd::detail::Parameter& parameter, const sd::HostTensor<double>* values) {
    const std::size_t bytes = sd::detail::span_bytes(parameter.type, parameter.layout);
    const std::size_t start = reserve(parameter.alignment + bytes) + parameter.alignment;
    if (values == nullptr) return start;
    with_float_type(parameter.type, [&](auto element) {
      const double* next = values->values().data();
      sd::detail::for_each_offset(parameter.layout, [&](std::size_t offset) {
        element = sd::element_cast<decltype(element)>(*next++);
        std::memcpy(&image_[start + offset * sizeof element], &element, sizeof element);
      });
    });
    return start;
  }

  /// Puts the first bytes back in its place, so that any other change stands out.
  sd::HostTensor<double> take_result(const Run& run, std::vector<std::byte>& after) const {
    const sd::detail::Parameter& parameter = run.call->parameters()[run.result];
    sd::HostTensor<double> values(parameter.layout.shape());
    with_float_type(parameter.type, [&](auto element) {
      double* next = values.values().data();
      sd::detail::for_each_offset(parameter.layout, [&](std::size_t offset) {
        const std::size_t byte = run.places[run.result] + offset * sizeof element;
        std::memcpy(static_cast<void*>(&element), &after[byte], sizeof element);
        std::memcpy(&after[byte], &image_[byte], sizeof element);
        *next++ = sd::element_cast<double>(element);
      });
    });
    return values;
  }

  std::vector<std::byte> run_all(const std::string& operation) {
    const Sweep::Timer timer("seconds running");
    std::size_t most = 0;
    for (const Run& run : runs_) most = std::max(most, run.draft.plan().workspace_bytes());
    const std::size_t size = sd::detail::round_up(image_.size(), margin);
    const sd::AnyView memory = sd::detail::ViewAccess::allocate(
        gpu_.allocator(), sd::DataType::uint8, {size + most + margin});
    auto* const block = static_cast<std::byte*>(sd::detail::ViewAccess::address(memory));
    cudaStream_t stream = gpu_.stream().get();
    const auto copy = [&](void* to, const void* from, std::size_t bytes) {
      sd::check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream), "cudaMemcpyAsync");
    };
    copy(block, image_.data(), image_.size());
    for (Run& run : runs_) {
      INFO("launching " << subject_of(operation, run));
      const sd::detail::Plan plan = run.draft.plan();
      const std::size_t bytes = plan.workspace_bytes();
      std::vector<void*> buffers{block + size};
      for (const std::size_t start : run.places) buffers.push_back(block + start);
      sd::check(cudaMemsetAsync(block + size, 0xff, bytes + margin, stream), "cudaMemsetAsync");
      const std::string refusal = sd::detail::Planner::failure_of(
          [&] { plan.enqueue(gpu_.state()->handle.get(), stream, buffers); });
      run.refused = !refusal.empty();
      if (run.refused) Sweep::report(subject_of(operation, run) + " does not launch", refusal);
      if (bytes > 0) copy(block + run.past_workspace, block + size + bytes, margin);
    }
    std::vector<std::byte> after(image_.size());
    const cudaError_t status =
        cudaMemcpyAsync(after.data(), block, after.size(), cudaMemcpyDefault, stream);
    if (status == cudaSuccess && cudaStreamSynchronize(stream) == cudaSuccess) return after;
    std::string suspects;
    for (const Run& run : runs_) suspects += '\n' + subject_of(operation, run);
    FAIL_CHECK("one of these failed on the GPU:" << suspects);
    throw std::runtime_error(cudaGetErrorString(cudaStreamSynchronize(stream)));
  }

  const sd::Context& gpu_;
  std::vector<std::byte> image_;
  std::vector<Exercise> exercises_;
  std::vector<Run> runs_;
};

}  // namespace test
