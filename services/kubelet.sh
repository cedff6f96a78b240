#!/bin/sh
# Starts the image's kubelet with the host's / as its root. Uses only what every variant of that image has.
# $host gets the host's mounts and passes none back, so what is mounted in it here only the kubelet sees.
set -eu
host=$1 own=$2 backend=$3 root=$4 logins=$5 logins_wanted=$6 socket=$7 redirect_count=$8
shift 8 # what remains are the paths to redirect, and then the kubelet's command line

# The host may have another C library, or none, so the image's programs run there through the image's loader.
image=$own/image
for file in /lib*/ld-linux-*.so.*; do loader=$(readlink -f "$file"); done
for file in /lib/*/libc.so.6; do libraries=$image${file%/*}:$image/usr${file%/*}; done
load="$image$loader --inhibit-cache --library-path $libraries"

# Where Docker remaps users, mount is setuid to someone other than root. The loader ignores that.
mount() { "$loader" /bin/mount "$@"; }
umount() { "$loader" /bin/umount "$@"; }

# $host holds a copy of this container's own mounts, whose read-only cgroups the kubelet would take for the host's.
drop_own_copies() {
  mounts=$(cut -d ' ' -f 3-5 /proc/self/mountinfo)
  self=$(printf '%s\n' "$mounts" | sed -n 's| /$||p')
  printf '%s\n' "$mounts" | grep -F "$self $host/" | sed 's/\\/\\0/g' | while read -r _ _ point; do
    umount -l -c "$(printf %b "$point")" 2>/dev/null || : # it went with one above it
  done
}

# The image's mount helpers need scratch space.
make_writable() {
  if [ -d "$1" ] && [ ! -w "$1" ]; then
    mount -t tmpfs -o mode=755 tmpfs "$1"
    cp -a "$host$image$1/." "$1"
  fi
}

# make_like FILE NEW makes something on which FILE can be mounted.
make_like() {
  if [ -d "$1" ]; then mkdir -p "$2"; else mkdir -p "${2%/*}" && touch "$2"; fi
}

# make_in_copy FILE NEW is for a read-only directory, whose entries cannot change: a copy that has NEW covers it.
make_in_copy() {
  dir=$2
  until [ -d "$dir" ]; do dir=${dir%/*}; done
  copy=$(mktemp -d)
  mount -t tmpfs -o mode=755 tmpfs "$copy"
  for entry in "$dir"/* "$dir"/.[!.]*; do
    if [ -L "$entry" ]; then
      cp -P "$entry" "$copy"
    elif [ -e "$entry" ]; then
      make_like "$entry" "$copy/${entry##*/}"
      mount --rbind "$entry" "$copy/${entry##*/}"
    fi
  done
  make_like "$1" "$copy${2#"$dir"}"
  mount -o remount,bind,ro "$copy"
  mount --rbind "$copy" "$dir"
}

# redirect PATH shows the kubelet what Docker has bound at PATH. Docker could not do so itself:
# it would follow the host's links into the image.
redirect() {
  # shellcheck disable=SC2086 # $load is several words
  target=$(unshare --root="$host" $load "$image/usr/bin/realpath" -m "$1")
  case $own in "$target"/*) return 0 ;; esac
  [ -e "$host$target" ] || make_like "$1" "$host$target" 2>/dev/null || make_in_copy "$1" "$host$target"
  mount --rbind "$1" "$host$target"
}

# offer NAME LINE... puts a script on the kubelet's PATH.
offer() {
  script=$host$own/bin/$1
  shift
  printf '%s\n' '#!/bin/sh' "$@" >"$script"
}

offer_tools() {
  in_image="PATH=/usr/sbin:/usr/bin:/sbin:/bin exec $load $image/usr/bin/nsenter --mount=/proc/self/ns/mnt"
  mkdir "$host$own/bin"
  for file in /sbin/* /bin/* /usr/sbin/* /usr/bin/*; do
    name=${file##*/}
    case $name in
    # The kubelet marks the iptables backend for the whole node, so it must use the host's.
    iptables-"$backend"* | ip6tables-"$backend"*)
      offer "${name%%-*}${name#*-"$backend"}" "$in_image $file \"\$@\""
      ;;
    # These need the image's other files, and no path but the kubelet's directory.
    mount.* | nft | conntrack | rbd | ceph)
      offer "$name" "$in_image $file \"\$@\""
      ;;
    # These are given the host's paths. A host's own may be BusyBox's, whose answers the kubelet would misread.
    umount | mountpoint | findmnt | blkid | blockdev | losetup | fsck* | mkfs.* | *2fs | xfs_* | bash | jq)
      file=$(readlink -f "$file")
      run="$load --argv0 $name"
      "$loader" --verify "$file" || run=
      offer "$name" "MKE2FS_CONFIG=$image/etc/mke2fs.conf exec $run $image$file \"\$@\""
      ;;
    esac
  done
  # mount looks for its helpers in /sbin alone, so it runs in the image for the types that the image knows.
  offer mount 'last=' 'for arg; do' \
    "  if [ \"\$last\" = -t ] && [ -e \"$own/bin/mount.\$arg\" ]; then $in_image $loader /bin/mount \"\$@\"; fi" \
    "  last=\$arg" 'done' "exec $load $image/bin/mount \"\$@\""
  chmod 755 "$host$own"/bin/*
}

mount --make-private /
mount --make-rslave "$host"
drop_own_copies
mkdir -p "$host$own"
mount -t tmpfs -o mode=755 tmpfs "$host$own"
mkdir "$host$image"
mount --bind / "$host$image"
make_writable /tmp
make_writable /var/lib/nfs
offer_tools
ln -s "$image$loader" "$host$own/kubelet" # a process is named after the file that was run
mount -o remount,bind,ro "$host$own"
while [ "$redirect_count" -gt 0 ]; do
  redirect "$1"
  shift
  redirect_count=$((redirect_count - 1))
done
# This passes nothing to the host. But a kubelet whose directory is a link would find that on a mount that
# is not shared, and mount the directory on itself at each start.
mount --make-rshared "$host"

# Registry logins for pods. A file that the operator put there stays, unless cluster.yml has logins.
if [ "$logins_wanted" = yes ]; then
  ln -sf "$logins" "$root/config.json"
else
  find "$root" -maxdepth 1 -name config.json -lname "$logins" -delete
fi

# After a boot Docker starts containers in any order, and each exit doubles its pause.
tries=300
while [ ! -S "$socket" ] && [ "$tries" -gt 0 ]; do
  sleep 0.1
  tries=$((tries - 1))
done

program=$(readlink -f "$1")
shift
set -- "$image$program" "$@"
if "$loader" --verify "$program"; then set -- "$own/kubelet" --inhibit-cache --library-path "$libraries" "$@"; fi
unshare=$(command -v unshare)
# The host's name service modules do not fit the image's C library.
export GODEBUG="netdns=go${GODEBUG:+,$GODEBUG}" PATH="$own/bin:$PATH:/opt/bin:/run/current-system/sw/bin"
exec "$unshare" --root="$host" "$@"
