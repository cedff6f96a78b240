# shellcheck shell=dash disable=SC2154
# Undoing the pod network.

# The CNI names of flannel's network, and of Calico's and Canal's.
networks='cbr0 k8s-pod-network'

# On any other network, only a pod's ID tells its rules and leases from those of podman's or nerdctl's containers.
# find_sandboxes adds the IDs that our containerd has to $sandboxes.
find_sandboxes() {
  local bundle
  resolve "${runtime_socket%/*}"
  for bundle in "$at"/io.containerd.runtime.v2.task/k8s.io/*; do
    [ ! -d "$bundle" ] || sandboxes="$sandboxes ${bundle##*/}"
  done
}

# A namespace that a process still uses belongs to some other CNI user.
remove_namespaces() {
  local used file
  used=$(stat -L -c %i /proc/[0-9]*/ns/net 2>/dev/null) || true # processes end meanwhile
  for file in "$host"/run/netns/cni-*; do
    [ -e "$file" ] || continue
    case $newline$used$newline in *"$newline$(stat -c %i "$file")$newline"*) continue ;; esac
    on_host umount -l "${file#"$host"}" 2>/dev/null || true # it may be a bare file
    on_host rm -f "${file#"$host"}"
  done
}

# remove_link NAME minds that a pod's link goes by itself with its namespace.
remove_link() {
  [ ! -e "/sys/class/net/$1" ] || ip link delete "$1" || [ ! -e "/sys/class/net/$1" ]
}

remove_pod_links() {
  local link
  for link in /sys/class/net/cni0/brif/* /sys/class/net/cni0 /sys/class/net/cali???????????; do
    remove_link "${link##*/}"
  done
}

remove_node_links() {
  local link
  for link in /sys/class/net/flannel[.-]* vxlan.calico vxlan-v6.calico wireguard.cali wg-v6.cali \
    nodelocaldns kube-ipvs0; do
    remove_link "${link##*/}"
  done
}

# remove_routes reads lines of `ip route`.
remove_routes() {
  local first second _
  while read -r first second _; do
    case $first in
    blackhole) ip route del blackhole "$second" ;;
    *) ip route del "$first" ;;
    esac
  done
}

# Most routes go with their links. These lead over the host's own: flannel's host-gw, and Calico's.
remove_node_routes() {
  local pods
  if [ -f "$host/run/flannel/subnet.env" ]; then
    pods=$(sed -n 's/^FLANNEL_NETWORK=\([0-9./]*\)$/\1/p' "$host/run/flannel/subnet.env")
    [ -z "$pods" ] || ip route list root "$pods" | awk '$2 == "via" && $1 != "default"' | remove_routes
  fi
  [ -d "$host/var/lib/calico" ] || return 0
  ip route | awk '/ dev tunl0 / || ($1 == "blackhole" && /proto (bird|12|80)( |$)/)' | remove_routes
  # The kernel's own tunnel device cannot be deleted.
  [ ! -e /sys/class/net/tunl0 ] || ip addr flush dev tunl0
}

# remove_rules SCOPE deletes rule by rule, in both families and both backends.
remove_rules() {
  local family tool tools saved changes
  for family in iptables ip6tables; do
    tools=''
    for tool in $family-legacy $family-nft; do
      if host_program "$tool-save"; then tools="$tools $tool"; fi
    done
    if host_program $family-save; then
      case "${real##*/} $tools" in
      xtables-legacy-multi*-legacy* | xtables-nft-multi*-nft*) ;;
      *) tools="$tools $family" ;;
      esac
    fi
    for tool in $tools; do
      saved=$(on_host "$tool-save" 2>/dev/null) || continue # the kernel lacks this backend
      changes=$(say "$saved" | awk -v scope="$1" -v networks="$networks" -v sandboxes="$sandboxes" \
        "$firewall_filter")
      [ -n "$changes" ] || continue
      say "$changes" | on_host "$tool-restore" --noflush --wait ||
        fail "the host's $tool cannot remove the cluster's rules: run again, after a reboot if this stays"
    done
  done
}

remove_sets_and_tables() {
  local name
  if host_program ipset; then
    for name in $(on_host ipset list -n 2>/dev/null); do
      case ${name#inet6:} in KUBE-* | cali[46]* | kube-router-*) on_host ipset destroy "$name" ;; esac
    done
  fi
  host_program nft || return 0
  on_host nft list tables 2>/dev/null | while read -r _ family name; do
    case $name in kube-proxy | flannel-ipv[46] | calico) on_host nft delete table "$family" "$name" </dev/null ;; esac
  done
}

# RKE1 keeps CNI's state under the prefix.
erase_leases() {
  local dir network
  for dir in /var/lib/cni "$prefix/var/lib/cni"; do
    resolve "$dir"
    erase "$at/flannel"
    for network in $networks; do
      erase "$at/networks/$network" "$at/results/$network"-* "$at/cache/results/$network"-*
    done
    erase "$at"/results/cni-loopback-* "$at"/cache/results/cni-loopback-*
  done
}

# release_sandboxes undoes what a CNI DEL would have, on whichever network. A lease begins with its holder's ID.
release_sandboxes() {
  local dir lease holder id networks=''
  [ -n "$sandboxes" ] || return 0
  remove_rules pods
  for dir in /var/lib/cni "$prefix/var/lib/cni"; do
    resolve "$dir"
    for lease in "$at"/networks/*/*; do
      [ -f "$lease" ] || continue
      read -r holder <"$lease" || true # it may lack a line end
      holder=${holder%%[!0-9a-f]*}
      case " $sandboxes " in *" ${holder:-none} "*) erase "$lease" ;; esac
    done
    for id in $sandboxes; do erase "$at"/results/*-"$id"-* "$at"/cache/results/*-"$id"-*; done
  done
}
