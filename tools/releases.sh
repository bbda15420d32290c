# shellcheck shell=bash disable=SC2154 # root and cache are set by ./dev, which sources this.
# Builds earlier releases from the git history, and checks that this version takes over from them.

release_1=100a437

# Prints a folder that holds the source of COMMIT, with its program in build/bin/muster. The first call builds it.
released_build() { # COMMIT
  local folder=$cache/releases/$1
  mkdir -p "$cache/releases"
  (
    flock 9
    [[ ! -e $folder/.complete ]] || exit 0
    if [[ ! -e $folder ]]; then
      git -C "$root" cat-file -e "$1^{commit}" ||
        fail "commit $1 is not in this clone; fetch the whole history with \`git fetch --unshallow\`"
      rm -rf "$folder.part"
      mkdir "$folder.part"
      git -C "$root" archive "$1" | tar --extract --directory "$folder.part" || fail "cannot unpack commit $1"
      mv "$folder.part" "$folder"
    fi
    echo "dev: building commit $1 in $folder" >&2
    "$folder/dev" build muster_product >&2 || fail "cannot build commit $1 in $folder"
    touch "$folder/.complete"
  ) 9>"$folder.lock" || exit
  echo "$folder"
}

check_upgrade() { # PYTEST_FLAG...
  local released
  released=$(released_build "$release_1")
  build muster_product
  find_test_tools
  MUSTER=$root/build/bin/muster MUSTER_RELEASED=$released/build/bin/muster \
    "$MUSTER_TEST_PYTHON" -B -m pytest -v -p no:cacheprovider "$root/tests/upgrade" "$@"
}

bench_beside_release() { # NAME...
  local released
  released=$(released_build "$release_1")
  "$released/dev" build muster_bench
  exec "$MUSTER_TEST_PYTHON" -B "$root/tests/bench/beside_release.py" \
    "$released/build/tests/muster_bench" "$root/build/tests/muster_bench" "$@"
}
