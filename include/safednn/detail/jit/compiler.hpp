#pragma once

#include <cuda_runtime_api.h>
#include <nvrtc.h>

#include <array>
#include <cstddef>
#include <gsl/util>
#include <string>
#include <vector>

#include "safednn/core/error.hpp"
#include "safednn/detail/platform/shared_library.hpp"

namespace safednn::detail {

/// NVRTC. Needs no GPU.
class Compiler {
 public:
  /// That of CUDA `major`. Throws `Unsupported` if it is missing.
  explicit Compiler(int major) : nvrtc_(nvrtc_file(major)) {
    // NVRTC opens its builtins by name, and would not look on the program's run path.
    int minor = 0;
    check(nvrtc_.find<decltype(nvrtcVersion)>("nvrtcVersion")(&major, &minor));
    version_ = 1000 * major + 10 * minor;
    static_cast<void>(SharedLibrary::if_present(nvrtc_builtins_file(major, minor)));
  }
  Compiler() : Compiler(CUDART_VERSION / 1000) {}

  /// 12030 for 12.3.
  [[nodiscard]] int version() const noexcept { return version_; }

  /// Machine code for `architecture` (90 for Hopper); or PTX, which later GPUs can run too, if that
  /// is asked for or the GPU is newer than this NVRTC. Throws `Unsupported` with NVRTC's log, which
  /// names a missing builtins library.
  [[nodiscard]] std::string compile(const std::string& source, int architecture,
                                    bool as_ptx = false) const {
    nvrtcProgram program = nullptr;
    check(nvrtc_.find<decltype(nvrtcCreateProgram)>("nvrtcCreateProgram")(
        &program, source.c_str(), "safednn.cu", 0, nullptr, nullptr));
    const auto destroy = nvrtc_.find<decltype(nvrtcDestroyProgram)>("nvrtcDestroyProgram");
    const auto cleanup = gsl::finally([&] { destroy(&program); });

    const int known = newest_architecture_up_to(architecture);
    const bool native = known == architecture && !as_ptx;
    const std::string target = message("--gpu-architecture=", native ? "sm_" : "compute_", known,
                                       native && known == 90 ? "a" : "");  // With wgmma.
    const std::array<const char*, 3> options{target.c_str(), "--std=c++17", "-default-device"};
    const nvrtcResult result = nvrtc_.find<decltype(nvrtcCompileProgram)>("nvrtcCompileProgram")(
        program, static_cast<int>(options.size()), options.data());
    require<Unsupported>(result == NVRTC_SUCCESS, [&] {
      return message("NVRTC could not compile a kernel: ", output(program, "ProgramLog").c_str());
    });
    return output(program, native ? "CUBIN" : "PTX");
  }

 private:
  void check(nvrtcResult result) const {
    require<Unsupported>(result == NVRTC_SUCCESS, [&] {
      return message("NVRTC failed with ",
                     nvrtc_.find<decltype(nvrtcGetErrorString)>("nvrtcGetErrorString")(result));
    });
  }

  /// NVRTC hands out its log, machine code and PTX through pairs of calls that look alike.
  [[nodiscard]] std::string output(nvrtcProgram program, const std::string& kind) const {
    const std::string getter = "nvrtcGet" + kind;
    std::size_t size = 0;
    check(nvrtc_.find<decltype(nvrtcGetPTXSize)>((getter + "Size").c_str())(program, &size));
    std::string bytes(size, '\0');
    check(nvrtc_.find<decltype(nvrtcGetPTX)>(getter.c_str())(program, bytes.data()));
    return bytes;
  }

  [[nodiscard]] int newest_architecture_up_to(int architecture) const {
    int count = 0;
    check(nvrtc_.find<decltype(nvrtcGetNumSupportedArchs)>("nvrtcGetNumSupportedArchs")(&count));
    std::vector<int> known(static_cast<std::size_t>(count));  // Ascending.
    check(nvrtc_.find<decltype(nvrtcGetSupportedArchs)>("nvrtcGetSupportedArchs")(known.data()));
    const auto newer = std::upper_bound(known.begin(), known.end(), architecture);
    return newer == known.begin() ? architecture : *(newer - 1);
  }

  SharedLibrary nvrtc_;
  int version_ = 0;
};

}  // namespace safednn::detail
