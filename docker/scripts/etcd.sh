# shellcheck shell=dash disable=SC2154
# Moves etcd's data about, and deletes none. Only a log means data, so it leaves first and arrives last.
action=$1 owner=$4
locate "$2"
data=$at
locate "$3"
wal=$at
locate "$2/member/wal"
usual_wal=$at

has_log() {
  listable "$1" || return 1
  set -- "$1"/*.wal
  [ -e "$1" ] || [ -L "$1" ]
}

wal_is_separate() { case $wal/ in "$data"/member/*) return 1 ;; esac }

choose_name() {
  local stamp count=1
  stamp=set-aside-$(date -u +%Y%m%dT%H%M%SZ)
  aside=$stamp
  while [ -e "$data/$aside" ] || [ -e "$wal.$aside" ] || [ -e "$wal/$aside" ]; do
    count=$((count + 1))
    aside=$stamp-$count
  done
}

is_mount_point() {
  case $newline$(mounts_below "${1%/*}" /proc/self/mountinfo)$newline in *"$newline$1$newline"*) return 0 ;; esac
  return 1
}

# A directory that is a mount point, or that holds the rest of the data, cannot be renamed.
wal_is_fixed() {
  case $data/ in "$wal"/*) return 0 ;; esac
  is_mount_point "$wal"
}

set_aside_wal() {
  if wal_is_fixed; then
    mkdir -m 700 "$wal/$aside"
    mv "$wal"/*.wal "$wal/$aside/"
  else
    mv -T "$wal" "$wal.$aside"
    mkdir -m 700 "$wal"
  fi
  "$flush" "$wal" "${wal%/*}"
}

set_aside_member() {
  present "$data/member" || return 0
  if is_mount_point "$data/member"; then fail "$data/member is a mount point: mount the disk at $data instead"; fi
  mv -T "$data/member" "$data/$aside"
  "$flush" "$data"
}

own() {
  mkdir -p "$data"
  chmod 700 "$data"
  chown "$owner" "$data"
  [ ! -d "$data/member" ] || chown -R "$owner" "$data/member/"
  if wal_is_separate; then
    mkdir -p "$wal"
    chmod 700 "$wal"
    chown -R "$owner" "$wal"
  fi
}

adopt() {
  local restored="$data/restore.tmp/member"
  if has_log "$wal" || has_log "$usual_wal"; then
    if has_log "$restored/wal"; then fail "$data still holds a member's data, which must be set aside first"; fi
    return 0 # an earlier call got this far
  fi
  has_log "$restored/wal" || fail "$data/restore.tmp holds no restored data"
  chown -R "$owner" "$restored"
  if [ -d "$restored/snap" ]; then
    set_aside_member
    mkdir -m 700 "$data/member"
    find "$restored" -exec "$flush" {} +
    mv -T "$restored/snap" "$data/member/snap"
    "$flush" "$data/member" "$data"
  fi
  [ -f "$data/member/snap/db" ] || fail "$data/restore.tmp holds no database"
  own
  if wal_is_separate; then
    # This may cross file systems, where mv copies. A fresh log has one segment.
    set -- "$restored"/wal/*.wal
    [ $# -eq 1 ] || fail "$data/restore.tmp holds more than a fresh restore"
    cp -p "$1" "$wal/restored.tmp"
    "$flush" "$wal/restored.tmp"
    mv -T "$wal/restored.tmp" "$wal/${1##*/}"
    rm "$1"
  else
    mv -T "$restored/wal" "$wal"
  fi
  "$flush" "$wal" "$data/member"
}

choose_name
case $action in
prepare)
  if ! has_log "$wal" && ! has_log "$usual_wal"; then set_aside_member; fi
  own
  ;;
set-aside)
  if wal_is_separate && has_log "$wal"; then set_aside_wal; fi
  set_aside_member
  ;;
adopt)
  adopt
  erase "$data/restore.tmp"
  ;;
esac
