# shellcheck shell=bash
# Makes conda environments in the per-user cache. Sourced by ./dev.

cache=${MUSTER_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/muster}
micromamba_release=${MUSTER_MICROMAMBA_URL:-https://github.com/mamba-org/micromamba-releases/releases/download/2.9.0-0}

fail() {
  echo "dev: $*" >&2
  exit 1
}

download() { # URL FILE
  if command -v curl >/dev/null; then
    curl --fail --silent --show-error --location --output "$2" "$1"
  elif command -v wget >/dev/null; then
    wget --quiet --output-document "$2" "$1"
  else
    fail "fetching micromamba needs curl or wget; install one, or put micromamba, mamba or conda on the PATH"
  fi || fail "cannot download $1"
}

install_micromamba() {
  local asset part=$cache/bin/micromamba.part expected actual
  case $(uname -m) in
    x86_64) asset=micromamba-linux-64 ;;
    aarch64) asset=micromamba-linux-aarch64 ;;
    *) fail "there is no micromamba for $(uname -m); put mamba or conda on the PATH" ;;
  esac
  echo "dev: fetching $micromamba_release/$asset" >&2
  mkdir -p "$cache/bin"
  download "$micromamba_release/$asset" "$part"
  download "$micromamba_release/$asset.sha256" "$part.sha256"
  expected=$(head -c 64 "$part.sha256")
  actual=$(sha256sum <"$part" | head -c 64)
  rm "$part.sha256"
  if [[ $actual != "$expected" ]]; then
    rm "$part"
    fail "$asset has checksum $actual, but its release says $expected"
  fi
  chmod +x "$part"
  mv "$part" "$cache/bin/micromamba"
}

create_environment() { # FILE PREFIX
  if command -v micromamba >/dev/null; then
    micromamba create --yes --quiet --prefix "$2" --file "$1"
  elif command -v mamba >/dev/null; then
    CONDA_ALWAYS_YES=true MAMBA_ALWAYS_YES=true mamba env create --quiet --prefix "$2" --file "$1"
  elif command -v conda >/dev/null; then
    CONDA_ALWAYS_YES=true conda env create --quiet --prefix "$2" --file "$1"
  else
    [[ -x $cache/bin/micromamba ]] || install_micromamba
    "$cache/bin/micromamba" create --yes --quiet --root-prefix "$cache/mamba" --prefix "$2" --file "$1"
  fi
}

# Prints the prefix of the environment that FILE describes, and makes it first if need be.
# The prefix carries the file's digest, so an edit gets a new environment and other checkouts keep theirs.
environment() { # NAME FILE
  local prefix
  prefix=$cache/envs/$1-$(sha256sum <"$2" | head -c 12)
  mkdir -p "$cache/envs"
  (
    flock 9
    [[ -e $prefix/.complete ]] && exit
    echo "dev: making the $1 environment in $prefix" >&2
    rm -rf "$prefix"
    create_environment "$2" "$prefix" >&2 || fail "cannot make the $1 environment from $2"
    touch "$prefix/.complete"
  ) 9>"$cache/envs/.lock" || exit
  echo "$prefix"
}

# Prints a folder that holds one package from PyPI, without its dependencies, for the Python of an environment.
python_package() { # PREFIX REQUIREMENT
  local folder=$cache/python/$2
  if [[ ! -e $folder ]]; then
    rm -rf "$folder.part"
    "$1/bin/python" -m pip install --quiet --root-user-action ignore --no-deps --target "$folder.part" "$2" >&2 || fail "cannot install $2"
    mv "$folder.part" "$folder"
  fi
  echo "$folder"
}
