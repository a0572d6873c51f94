# shellcheck shell=bash
# What the scripts that compile for other systems share.
# shellcheck disable=SC2034  # They use these variables.

source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

windows_deps=$root/.deps/windows
windows_cuda=$windows_deps/wheels/cuda
windows_cudnn=$windows_deps/wheels/nvidia/cudnn
portable=$windows_deps/headers/usr

# once NAME COMMAND...: runs a step that fills $windows_deps/NAME, unless that command already has.
once() {
  local folder=$windows_deps/$1
  shift
  [[ $(cat "$folder/installed" 2>/dev/null) != "$*" ]] || return 0
  rm -rf "$folder"
  "$@" >&2
  echo "$*" >"$folder/installed"
}

download_wheels() {
  PIP_ROOT_USER_ACTION=ignore python3 -m pip install --quiet --no-deps --only-binary :all: \
    --platform win_amd64 --target "$windows_deps/wheels" "$@"
  mkdir "$windows_cuda"
  cp --recursive --link --force "$windows_deps"/wheels/nvidia/{cublas,cuda_*}/* "$windows_cuda"
}

unpack_packages() {
  local name
  for name; do "$root/scripts/unpack-debian-package" "$windows_deps/headers" "$name"; done
}

# The header-only dependencies, in $portable. /usr/include would bring the headers of Linux along.
need_portable_headers() {
  once headers unpack_packages libmsgsl-dev nlohmann-json3-dev libprotozero-dev libdlpack-dev
}

# NVIDIA's headers and DLLs: 2 GB. On Windows, most of CUDA 13's runtime comes with the driver, and
# cuDNN cannot plan without it. CUDA 12's is whole.
need_windows_wheels() {
  once wheels download_wheels nvidia-{cudnn-cu12==9.14.0.64,cublas-cu12==12.9.1.4} \
    nvidia-cuda-{runtime-cu12==12.9.79,nvcc-cu12==12.9.86,nvrtc-cu12==12.9.86,cccl-cu12==12.9.27}
}
