# shellcheck shell=bash disable=SC2154 # root, packages and version are set by ./dev, which sources this.
# Builds the container image, and checks it and the other files of deploy/.

require_programs() { # PROGRAM...
  local program
  for program in "$@"; do
    command -v "$program" >/dev/null || fail "this needs $program; Debian has buildah, prometheus and systemd"
  done
}

# With its own storage in $scratch, it needs no daemon and leaves nothing behind.
build_with() { buildah --root "$scratch/storage" --runroot "$scratch/run" --storage-driver vfs "$@"; }

image() {
  local tree container library file
  require_programs buildah
  build muster_product
  make_scratch
  tree=$scratch/tree
  relocatable "$tree/opt/muster"
  # What the libraries still take from this machine is glibc.
  find "$tree" -type f \( -name '*.so*' -o -path '*/bin/*' \) -exec ldd {} + 2>/dev/null |
    sed -n 's|^\s\(.* => \)\?\(/[^ ]*\) (0x.*|\2|p' | grep -v "^$tree" | sort -u | while read -r library; do
    cp --dereference --parents "$library" "$tree"
  done
  mkdir -p "$tree"/{etc,kit,workspace,data,tmp}
  echo 'muster:x:10001:10001::/tmp:/nonexistent' >"$tree/etc/passwd"
  chmod -R a+rX "$tree"
  container=$(build_with from scratch)
  build_with copy --quiet "$container" "$tree" /
  build_with config --user 10001:10001 --env PATH=/opt/muster/bin --env HOME=/tmp --port 8443 \
    --entrypoint '["/opt/muster/bin/muster"]' --label "org.opencontainers.image.version=$version" "$container"
  file=$packages/muster-$version-linux-$(uname -m).oci.tar
  mkdir -p "$packages"
  build_with commit --quiet --disable-compression=false "$container" "oci-archive:$file:localhost/muster:$version" >/dev/null
  echo "$file"
}

check_deploy() {
  local file interop unit
  require_programs promtool systemd-analyze
  file=$("$root/dev" package --image)
  make_scratch
  interop=$(environment interop "$root/tools/environments/interop.yml")
  PATH=$(environment deploy "$root/tools/environments/deploy.yml")/bin:$PATH
  promtool check rules "$root/deploy/prometheus/alerts.yml"
  # It also checks that each program exists, and says what it ignores only in its output.
  for unit in "$root"/deploy/systemd/*; do sed "s|/opt/muster|$root/build|" "$unit" >"$scratch/${unit##*/}"; done
  [[ -z $(systemd-analyze verify "$scratch"/*.service 2>&1 | tee /dev/stderr) ]] || fail "a systemd unit has a fault"
  MUSTER_USER=1000:1000 docker-compose --file "$root/deploy/compose.yml" config --quiet
  "$interop/bin/python" -m venv "$cache/python/kubernetes"
  "$cache/python/kubernetes/bin/pip" install --quiet kubernetes-validate
  "$cache/python/kubernetes/bin/kubernetes-validate" --strict "$root"/deploy/kubernetes/*.yml
  "$interop/bin/python" -B "$root/tests/checks/containers.py" "$file" "$root/build/bin/muster" "$scratch"
}
