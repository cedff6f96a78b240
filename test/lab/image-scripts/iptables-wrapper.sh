#!/bin/sh
# As in the public images: the first use picks the backend in which the kubelet has left its mark.
marked() { "/usr/sbin/iptables-$1" -t mangle -S KUBE-IPTABLES-HINT >/dev/null 2>&1; }
mode=nft
if ! marked nft && marked legacy; then mode=legacy; fi
for name in iptables ip6tables; do
  for suffix in '' -save -restore; do
    ln -sf "$name-$mode$suffix" "/usr/sbin/$name$suffix" 2>/dev/null
  done
done
name=${0##*/}
suffix=${name#*tables}
exec "/usr/sbin/${name%"$suffix"}-$mode$suffix" "$@"
