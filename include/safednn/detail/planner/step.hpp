#pragma once

// What the planner sees of any kind of work: a step offers candidates, which become executables.

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "safednn/descriptors/gpu_profile.hpp"
#include "safednn/detail/cuda/tensor_ref.hpp"
#include "safednn/detail/cudnn/jobs.hpp"
#include "safednn/detail/jit/kernel_cache.hpp"
#include "safednn/detail/kernels/sequel.hpp"
#include "safednn/planning/report.hpp"
#include "safednn/specs/policy.hpp"

namespace safednn::detail {

/// What is planned for: a GPU, with its handle and kernels, or else a profile.
struct Target {
  cudnnHandle_t handle = nullptr;
  KernelCache* kernels = nullptr;
  const GpuProfile* profile = nullptr;
  const CodeStore* stored_code = nullptr;
  bool shapes_vary = false;
  std::optional<std::size_t> cublas{};  ///< As in `Platform`.

  [[nodiscard]] Platform platform() const {
    if (profile == nullptr && kernels == nullptr) return {};
    Platform found = profile != nullptr
                         ? Platform{profile->architecture(), profile->multiprocessors()}
                         : Platform::of_device(current_device());
    found.capacity = profile != nullptr ? profile->capacity() : kernels->capacity();
    found.shapes_vary = shapes_vary;
    found.cublas = cublas;
    return found;
  }
};

/// All that a step needs to run.
struct Launch {
  cudnnHandle_t handle;
  cudaStream_t stream;  ///< The handle's.
  Addresses addresses;
  void* workspace;  ///< The step's own.
};

/// A base for what is only ever used through pointers and references.
class Interface {
 public:
  Interface() = default;
  Interface(const Interface&) = delete;
  Interface& operator=(const Interface&) = delete;
  virtual ~Interface() = default;
};

/// The base of a family of immutable objects, which are shared through pointers to `Base`.
template <class Base>
class Polymorphic : public Interface {
 public:
  /// Unlike `std::make_shared`, this instantiates nothing for each derived class.
  template <class Derived, class... Arguments>
  [[nodiscard]] static std::shared_ptr<const Base> make(Arguments&&... arguments) {
    const Base* const object = new Derived(std::forward<Arguments>(arguments)...);
    return std::shared_ptr<const Base>(object);
  }
};

/// A step that is ready to run. The base does nothing, and stands in on a profile.
class Executable : public Polymorphic<Executable> {
 public:
  explicit Executable(std::size_t workspace = 0) noexcept : workspace_bytes(workspace) {}

  virtual void enqueue(const Launch& /*on*/) const {}

  /// What a `CodeStore` should keep of it.
  [[nodiscard]] virtual std::string code() const { return {}; }

  std::size_t workspace_bytes;
  std::string code_key;   ///< Empty if it needs no compiler.
  bool compiled = false;  ///< Just now, and not found in a cache.
};

using SharedExecutable = std::shared_ptr<const Executable>;

class Candidate;
using SharedCandidate = std::shared_ptr<const Candidate>;
using Candidates = std::vector<SharedCandidate>;

/// One way to do a step, not yet paid for. It must not outlive the step.
class Candidate : public Polymorphic<Candidate> {
 public:
  /// For people.
  [[nodiscard]] virtual std::string name() const = 0;

  /// What `Step::recall` takes.
  [[nodiscard]] virtual std::string id() const { return {}; }

  /// Its engine or algorithm, whatever the knobs. Candidates that share it may share a fault.
  [[nodiscard]] virtual std::string family() const { return {}; }

  /// Finalises or compiles. Throws `Error` if that shows that it will not do.
  [[nodiscard]] virtual SharedExecutable prepare() const = 0;

  /// Starts the compiling that `prepare` would do, on another thread.
  virtual void anticipate() const {}

  /// The same engine with one knob turned, in each way that it accepts.
  [[nodiscard]] virtual Candidates neighbours() const { return {}; }

  /// How far it can get on a profile. `offered` also means that `prepare` compiles.
  StepStatus on_profile = StepStatus::planned;

  /// Its estimated time, if that is not its step's.
  std::optional<double> microseconds;

  /// A lower bound, to spare `prepare`.
  std::size_t workspace_bytes = 0;

  /// Whether it rounds even small integers, as an FFT does.
  bool inexact = false;

  /// Why the policy, an erratum or the GPU forbids it, if one does.
  const char* objection = nullptr;
};

/// The lists that candidates come from, in the order that they are consulted.
enum class Source : std::uint8_t {
  heuristics,
  slow_heuristics,  ///< Only for the tuner.
  fallback
};

/// Whose candidates a step has.
enum class Provider : std::uint8_t {
  own,      ///< There is only one, and so no choice to make or to remember.
  tilings,  ///< Those of a kernel of the library's own.
  cudnn,
  blas
};

class CallDefinition;
class Step;
struct ActivatedCopy;
struct Tally;
using SharedStep = std::shared_ptr<const Step>;

/// Appends a library's step as a call of its own. That has two routes of one step each: the
/// library's, and a plain kernel.
using Isolator = std::function<void(std::vector<CallDefinition>&)>;

class Step : public Polymorphic<Step> {
 public:
  Step(std::string its_name, Provider its_provider) noexcept
      : name(std::move(its_name)), provider(its_provider) {}

  /// Best first. Throws `Error` if the step cannot even be described.
  [[nodiscard]] virtual Candidates candidates(const Target& target, const Policy& policy,
                                              Source source) const = 0;

  /// The candidate with this `id()`, without asking any heuristics. Throws `Error` if there is
  /// none.
  [[nodiscard]] virtual SharedCandidate recall(const Target& target, const Policy& policy,
                                               const std::string& /*id*/) const {
    return candidates(target, policy, Source::heuristics).at(0);
  }

  /// In microseconds, on the best candidate that it can hope for. It asks no library.
  [[nodiscard]] virtual std::optional<double> estimate(const Platform& /*on*/,
                                                       const Policy& /*policy*/) const {
    return std::nullopt;
  }

  /// A step that does this one, which writes all of `result`, and then `sequel`. Null if it cannot.
  [[nodiscard]] virtual SharedStep followed_by(const Sequel& /*sequel*/,
                                               const TensorRef& /*result*/) const {
    return nullptr;
  }

  /// A step that does this one, which writes all of `result`, and also `tally`. Null if it cannot.
  [[nodiscard]] virtual SharedStep with_tally(Tally& /*tally*/, const TensorRef& /*result*/) const {
    return nullptr;
  }

  /// The same for a `copy`.
  [[nodiscard]] virtual SharedStep with_copy(const ActivatedCopy& /*copy*/,
                                             const TensorRef& /*result*/) const {
    return nullptr;
  }

  /// Null unless it is a product.
  [[nodiscard]] virtual Isolator isolator() const { return nullptr; }

  /// Whether it has cuDNN or cuBLASLt set itself up.
  [[nodiscard]] virtual bool needs_library() const noexcept { return true; }

  const std::string name;
  const Provider provider;
};

}  // namespace safednn::detail
