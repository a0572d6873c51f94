# shellcheck shell=bash
# What the scripts that compile for other systems share. Source it after common.sh.

windows_deps=$root/.deps/windows
windows_cuda=$windows_deps/wheels/nvidia/cu13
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
}

unpack_packages() {
  local name
  for name; do "$root/scripts/unpack-debian-package" "$windows_deps/headers" "$name"; done
}

# The header-only dependencies, in $portable. /usr/include would bring the headers of Linux along.
need_portable_headers() {
  once headers unpack_packages libmsgsl-dev nlohmann-json3-dev libprotozero-dev libdlpack-dev
}

# NVIDIA's headers and DLLs: 1 GB.
need_windows_wheels() {
  once wheels download_wheels nvidia-cudnn-cu13==9.14.0.64 nvidia-cublas==13.1.0.3 \
    nvidia-cuda-{runtime==13.0.96,crt==13.0.88,nvrtc==13.0.88,cccl==13.0.85}
}
