# shellcheck shell=bash disable=SC2154 # root, cache and toolchain are set by ./dev, which sources this.
# Builds the conda package, the tarball and the wheel, and checks them. Each builder prints the file that it made.

packages=$root/build/packages
version=$(sed -n 's/^project(muster VERSION \([0-9.]*\).*/\1/p' "$root/CMakeLists.txt")

# Makes $scratch, a folder that goes when the script ends.
make_scratch() {
  scratch=$(mktemp -d)
  trap 'rm -rf "$scratch"' EXIT
}

conda_package() {
  local tools
  tools=$(environment package "$root/tools/environments/package.yml")/bin
  make_scratch
  MUSTER_VERSION=$version PATH=$tools:$PATH rattler-build build --recipe "$root/tools/conda/recipe.yaml" \
    --channel conda-forge --output-dir "$scratch" >&2
  # With its index, the folder is a channel to install from.
  rm -rf "$packages/conda"
  mkdir -p "$packages/conda"
  cp -r "$scratch/linux-64" "$scratch/noarch" "$packages/conda"
  echo "$packages"/conda/linux-64/muster-*.conda
}

# The libraries of the toolchain that FILE... load, directly or not.
toolchain_libraries() {
  ldd "$@" | sed -n 's/.* => \(.*\) (0x.*/\1/p' | while read -r library; do
    [[ $(realpath "$library") != "$(realpath "$toolchain")"/* ]] || echo "$library"
  done | sort -u
}

# Installs the build into PREFIX, with every library but glibc.
relocatable() { # PREFIX [--without-torch]
  local prefix=$1 tools own file
  tools=$(environment package "$root/tools/environments/package.yml")/bin
  cmake --install "$root/build" --prefix "$prefix" --strip >/dev/null
  [[ ${2:-} != --without-torch ]] || rm "$prefix/lib/muster/on-demand/torch.so"
  # A package must not depend on whether its builder happens to have nvcc.
  rm -f "$prefix/lib/muster/support/boosting_cuda.so"
  mapfile -t own < <(find "$prefix" -type f \( -name '*.so' -o -path '*/bin/*' \))
  # conda-forge's libraries look for one another in their own folder. MKL picks its kernels at run time.
  {
    toolchain_libraries "${own[@]}"
    [[ ${2:-} == --without-torch ]] ||
      find "$toolchain/lib" -maxdepth 1 -regextype posix-extended -regex '.*/libmkl_(def|mc3|avx[0-9]*|vml_.*)\.so\.[0-9]+'
  } | while read -r file; do cp --dereference "$file" "$prefix/lib"; done
  for file in "${own[@]}"; do
    "$tools/patchelf" --force-rpath --set-rpath "\$ORIGIN/$(realpath --relative-to "${file%/*}" "$prefix/lib")" "$file"
  done
  sed -i 's| "/[^"]*/libstdc++[^"]*")$|)|' "$prefix/lib/cmake/muster/muster-config.cmake"
}

archive() {
  local name
  build muster_product
  make_scratch
  name=muster-$version-linux-$(uname -m)
  relocatable "$scratch/$name"
  mkdir -p "$packages"
  tar --create --gzip --owner 0 --group 0 --directory "$scratch" --file "$packages/$name.tar.gz" "$name"
  echo "$packages/$name.tar.gz"
}

# The Python package, with an installation that lacks only LibTorch in its folder _prefix.
wheel() {
  local python unpacked prefix file platform
  python=$(environment package "$root/tools/environments/package.yml")/bin/python
  platform=manylinux_2_34_$(uname -m)
  build muster_product
  make_scratch
  cp -r "$root/python" "$scratch/source"
  printf '\n[project.scripts]\nmuster = "muster._program:main"\n' >>"$scratch/source/pyproject.toml"
  "$python" -m pip wheel --quiet --no-deps --no-build-isolation --wheel-dir "$scratch/pure" "$scratch/source" >&2
  "$python" -m wheel unpack --dest "$scratch" "$scratch"/pure/*.whl >&2
  unpacked=$scratch/muster_fl-$version
  prefix=$unpacked/muster/_prefix
  relocatable "$prefix" --without-torch
  find "$prefix/lib" -maxdepth 1 -type f -exec strip --strip-unneeded {} +
  echo "it needs LibTorch, which the wheel muster-fl leaves out; the conda package muster and the tarball have it" \
    >"$prefix/lib/muster/on-demand/torch.txt"
  sed -i "s/^Root-Is-Purelib: .*/Root-Is-Purelib: false/; s/^Tag: .*/Tag: py3-none-$platform/" "$unpacked"/*.dist-info/WHEEL
  mkdir -p "$packages"
  "$python" -m wheel pack --dest-dir "$packages" "$unpacked" >&2
  file=$packages/muster_fl-$version-py3-none-$platform.whl
  "$python" "$root/tools/check_wheel.py" "$file" >&2 || fail "$file does not keep what its name and the manual promise"
  echo "$file"
}

# Runs a command in $scratch with the folders before `--` hidden under empty ones.
hidden() {
  # shellcheck disable=SC2016 # the inner shell expands these
  (cd "$scratch" && unshare --user --map-root-user --mount bash -ec \
    'while [[ $1 != -- ]]; do mount -t tmpfs none "$1"; shift; done; shift; exec "$@"' bash "$@")
}

# As a new user would: a new virtual environment, `pip install`, and one command.
check_wheel() {
  local file began
  file=$("$root/dev" package --wheel)
  make_scratch
  cp "$file" "$scratch"
  echo "== from the wheel, with no toolchain and no compiler"
  began=$SECONDS
  # shellcheck disable=SC2016 # the inner shell expands these
  hidden "$root" "$cache/envs" -- bash -ec '
    python3 -m venv venv
    for compiler in cc c++ gcc g++; do ! found=$(command -v $compiler) || mount --bind /bin/false "$found"; done
    venv/bin/pip install --quiet --disable-pip-version-check ./*.whl
    venv/bin/muster demo --out from-wheel'
  echo "That took $((SECONDS - began)) s, of at most 60."
  ((SECONDS - began <= 60)) || fail "installing the wheel and training took more than a minute"
  cp "$root/tests/checks/in_wheel.py" "$scratch"
  [[ ! -e $root/../shared/data/heart/exports ]] || cp -r --no-preserve=mode "$root/../shared/data/heart/exports" "$scratch"
  hidden "$root" "$cache/envs" -- venv/bin/python in_wheel.py
}

check_packages() {
  local tarball
  [[ ${1:---wheel} == --wheel ]] || fail "check-packages takes only --wheel"
  (check_wheel)
  [[ $# == 0 ]] || return 0
  tarball=$("$root/dev" package --archive)
  "$root/dev" package >/dev/null
  make_scratch

  echo "== from the tarball, with no toolchain either"
  tar --extract --file "$tarball" --directory "$scratch" --one-top-level=unpacked --strip-components 1
  hidden "$root" "$cache/envs" -- unpacked/bin/muster demo --out from-tarball

  echo "== from the conda package, likewise"
  printf 'channels: ["file://%s", conda-forge, nodefaults]\ndependencies: [muster]\n' "$packages/conda" >"$scratch/user.yml"
  create_environment "$scratch/user.yml" "$scratch/conda"
  hidden "$root" "$cache/envs" -- conda/bin/muster demo --out from-conda

  echo "== from a clone of the last commit"
  git clone --quiet --bare "$root" "$scratch/muster.git"
  git clone --quiet "file://$scratch/muster.git" "$scratch/clone"
  hidden "$root" -- clone/dev demo --out from-clone

  echo "== from a CMake project that fetches that git URL"
  "$scratch/clone/build/bin/muster" plugin new "$scratch/fetcher" >/dev/null
  sed -i "s|^find_package(muster.*|include(FetchContent)\nFetchContent_Declare(muster GIT_REPOSITORY file://$scratch/muster.git GIT_TAG $(git -C "$root" rev-parse HEAD))\nFetchContent_MakeAvailable(muster)|" \
    "$scratch/fetcher/CMakeLists.txt"
  configure
  hidden "$root" -- bash -ec "
    cmake -S fetcher -B fetched -G Ninja -DCMAKE_BUILD_TYPE=Release -DCMAKE_PREFIX_PATH='$toolchain' -DOPENSSL_ROOT_DIR='$toolchain' >/dev/null
    cmake --build fetched --parallel $(nproc) >/dev/null
    ctest --test-dir fetched
    fetched/_deps/muster-build/bin/muster demo --out from-cmake"
  sha256sum "$scratch"/from-*/model.safetensors
}
