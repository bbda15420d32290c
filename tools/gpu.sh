# shellcheck shell=bash disable=SC2154
# Builds for GPUs, and checks on one. Sourced by ./dev.

# Prints the file that describes the toolchain: environment.yml, or with MUSTER_LIBTORCH=cuda a copy for CUDA's LibTorch.
toolchain_file() {
  case ${MUSTER_LIBTORCH:-cpu} in
    cpu) echo "$root/environment.yml" ;;
    cuda)
      mkdir -p "$cache"
      sed -E 's/^(  - libtorch=.*)=cpu\*$/\1=cuda*\n  - cuda-toolkit/' "$root/environment.yml" >"$cache/environment-cuda.yml"
      echo "$cache/environment-cuda.yml"
      ;;
    *) fail "MUSTER_LIBTORCH must be cpu or cuda" ;;
  esac
}

# Packs the command, its modules and the toolchain's libraries that those load, but for LibTorch and Arrow.
pack_gpu_check() { # ARCHIVE
  build muster_product muster_gpu_trees
  [[ -e $root/build/lib/muster/support/boosting_cuda.so ]] ||
    fail "this build has no module for GPUs; put nvcc on the PATH, delete build/.configured-for, and try again"
  local folder=$root/build/gpu-check
  rm -rf "$folder"
  mkdir -p "$folder"
  cp -r "$root"/build/{bin,lib,share} "$folder"
  cp "$root/build/tests/muster_gpu_trees" "$folder/bin"
  rm "$folder"/lib/libmuster_testing.so "$folder"/lib/muster/support/{postgres,tables}.so
  toolchain_libraries "$folder"/bin/* "$folder"/lib/muster/{*.so,on-demand/boosting.so} |
    xargs -d '\n' realpath --no-symlinks | sort -u | xargs -d '\n' cp --dereference --target-directory "$folder/lib"
  strip --strip-debug "$folder/lib/libstdc++.so.6"
  tar -czf "$1" -C "$folder" .
  rm -r "$folder"
  echo "$1"
}

gpu_check() { # [--pack | --rows N]
  local archive=$root/build/gpu-check.tar.gz
  if [[ ${1:-} == --pack ]]; then
    pack_gpu_check "$archive"
    return
  fi
  [[ -e $archive ]] || fail "run \`./dev gpu-check --pack\` on a machine with nvcc and a network, and bring $archive here"
  make_scratch
  tar -xzf "$archive" -C "$scratch"
  python3 -B "$root/tests/checks/gpu.py" "$scratch" "$@"
}
