# shellcheck shell=dash disable=SC2034
# The start of every script. The first argument is where the host's root is mounted.
set -eu
umask 022
export LC_ALL=C
host=$1
shift
newline='
'
# The public BusyBox's sync ignores file names, and waits for every disk of the host, pods' volumes included.
flush=sync
! command -v fsync >/dev/null || flush=fsync

fail() {
  printf '%s\n' "$*" >&2
  exit 1
}

say() { printf '%s\n' "$*"; }

# walk PATH moves $real along PATH, keeping absolute links inside the host's root.
walk() {
  local rest="$1/" part target
  case $1 in /*) real= ;; esac
  while [ -n "$rest" ]; do
    part=${rest%%/*} rest=${rest#*/}
    case $part in
    '' | .) ;;
    ..) real=${real%/*} ;;
    *)
      if [ -L "$host$real/$part" ]; then
        hops=$((hops + 1))
        [ "$hops" -le 40 ] || fail "$real/$part is a loop of links"
        target=$(readlink "$host$real/$part")
        walk "$target"
        [ -e "$host$real" ] || dangling=$real
      else
        real=$real/$part
      fi
      ;;
    esac
  done
}

# resolve PATH sets $real to the path without links, and $at to where this container sees it.
# If a link on the way leads nowhere, $dangling is its target.
resolve() {
  hops=0 dangling='' real=''
  walk "$1"
  at=$host$real
}

# locate PATH resolves a path that matters: a dead link may be a disk that is not mounted.
locate() {
  resolve "$1"
  [ -z "$dangling" ] || fail "$1 leads to $dangling, which does not exist: mount or create it, or remove the link"
}

# present FILE tells absent from unreadable, which ends the script.
present() {
  local complaint
  [ ! -e "$1" ] || return 0
  complaint=$(stat "$1" 2>&1) && return 0
  case $complaint in *'No such file or directory') return 1 ;; esac
  fail "$complaint"
}

# listable DIR is needed before a glob, which would take an unreadable directory for an empty one.
listable() {
  present "$1" || return 1
  ls "$1/" >/dev/null || exit 1
}

# on_own_disk DIR resolves a directory that exists. It is false of a network share, where others may keep their files.
# The types are ext4, XFS, Btrfs, ZFS, F2FS, overlay and tmpfs.
on_own_disk() {
  resolve "$1"
  [ -d "$at" ] || return 1
  case $(stat -f -c %t "$at") in ef53 | 58465342 | 9123683e | 2fc12fc1 | f2f52010 | 794c7630 | 1021994) return 0 ;; esac
  return 1
}

# find_snapshots DIR ACTION... passes over other files, since DIR may be a link to a directory of all backups.
find_snapshots() {
  on_own_disk "$1" || return 0
  shift
  find "$at/" -maxdepth 1 -type f \( -name '[!.]*.zip' -o -name '[!.]*.rkestate' -o -name '[!.]*_etcd' \
    -o -name 'rke_etcd_snapshot_*' -o -name pki.bundle.tar.gz -o -name '.rke-*' \) "$@"
}

# receive FILE SIZE takes no more than SIZE bytes from the input.
receive() {
  (umask 077 && exec dd of="$1" bs=1M count="$2" iflag=count_bytes,fullblock status=none)
}

await_commit() {
  local word
  if ! read -r word || [ "$word" != commit ]; then fail "the data did not arrive whole"; fi
}

# mounts_below DIR TABLE prints the mount points inside DIR, parents first.
mounts_below() {
  local points
  points=$(DIR=$1/ awk '
    { point = $5; gsub(/\\040/, " ", point); gsub(/\\011/, "\t", point); gsub(/\\134/, "\\", point) }
    index(point, ENVIRON["DIR"]) == 1 { print point }' "$2") || exit 1
  say "$points" | sort -u
}

# erase FILE... deletes links without following them, and never deletes through a mount.
erase() {
  local file mounted
  for file; do
    if [ -d "$file" ] && [ ! -L "$file" ]; then
      mounted=$(mounts_below "${file%/*}" /proc/self/mountinfo) || exit 1
      case $newline$mounted$newline in
      *"$newline$file$newline"* | *"$newline$file/"*)
        fail "not deleting $file: something is mounted there; unmount it and run again" ;;
      esac
      rm -rf "$file"
    elif [ -e "$file" ] || [ -L "$file" ]; then
      rm -f "$file"
    fi
  done
}

# prune_links DIR removes the links that lead nowhere.
prune_links() {
  local link
  for link in "$1"/*; do
    [ -L "$link" ] || continue
    resolve "${link#"$host"}"
    [ -z "$dangling" ] || rm -f "$link"
  done
}
