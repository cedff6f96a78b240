# shellcheck shell=dash disable=SC2154
# Unpacks an archive beside its place on the host, and then moves in whatever the host lacks.
wanted=$1 arriving=.rke-moving.part

unpack() {
  local size
  while read -r size && [ "$size" -gt 0 ]; do
    dd bs=1M count="$size" iflag=count_bytes,fullblock status=none
  done | tar -x -p --numeric-owner -f - -C "$staging"
  await_commit
  (cd "$staging" && xargs -0 -r -n 2 chown -h <link-owners)
}

exists() { [ -e "$1" ] || [ -L "$1" ]; }
is_directory() { [ -d "$1" ] && [ ! -L "$1" ]; }

# is_blank FILE: a kubelet makes empty files and directories in place of those that it does not see.
is_blank() {
  if is_directory "$1"; then [ -z "$(find "$1" ! -type d | head -n 1)" ]; else [ ! -L "$1" ] && [ ! -s "$1" ]; fi
}

is_same() {
  if [ -L "$1" ] || [ -L "$2" ]; then
    [ -L "$1" ] && [ -L "$2" ] && [ "$(readlink "$1")" = "$(readlink "$2")" ]
  else
    [ -f "$1" ] && [ -f "$2" ] && cmp -s "$1" "$2"
  fi
}

# An empty directory takes the owner and mode that a pod gave it. What the kubelet gave it means nothing.
adopt() {
  [ "$(stat -c '%u:%g %a' "$1")" != '0:0 755' ] || return 0
  [ -z "$(find "$2" -mindepth 1 -maxdepth 1 ! -name lost+found ! -name '.rke-moving*' | head -n 1)" ] || return 0
  chown "$(stat -c %u:%g "$1")" "$2"
  chmod "$(stat -c %a "$1")" "$2"
}

# merge check|move FROM PATH
merge() {
  local pass="$1" from="$2" path="$3" to entry
  locate "${path%/*}"
  to=$at/${path##*/}
  if ! exists "$to"; then
    [ "$pass" = move ] || return 0
    # Onto another disk mv copies, and a part must not pass for the whole.
    erase "$at/$arriving"
    mv -T "$from" "$at/$arriving"
    [ "$(stat -c %d "$at")" = "$(stat -c %d "$staging")" ] || sync -f "$at"
    mv -T "$at/$arriving" "$to"
    return 0
  fi
  if is_directory "$from"; then
    locate "$path"
    if [ -d "$at" ]; then
      [ "$pass" = check ] || adopt "$from" "$at"
      for entry in "$from"/* "$from"/.[!.]* "$from"/..?*; do
        if exists "$entry"; then merge "$pass" "$entry" "$path/${entry##*/}"; fi
      done
      return 0
    fi
  fi
  [ "$pass" = move ] || is_blank "$from" || is_same "$from" "$to" ||
    fail "the host has a different $path already: move that away, and run again"
}

locate "$wanted"
if [ ! -d "$at" ]; then
  locate "${wanted%/*}"
  mkdir -p "$at"
fi
staging=$at/.rke-moving
erase "$staging"
trap 'rm -rf "$staging"' EXIT
trap 'exit 1' PIPE TERM
mkdir -m 700 "$staging"
unpack
exists "$staging/data/${wanted##*/}" || fail "Docker's archive does not hold $wanted"
sync -f "$staging"
merge check "$staging/data/${wanted##*/}" "$wanted"
merge move "$staging/data/${wanted##*/}" "$wanted"
sync -f "$staging"
rm -rf "$staging"
