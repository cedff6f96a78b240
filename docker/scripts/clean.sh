# shellcheck shell=dash disable=SC2154,SC2034
# One step of cleaning. While $foreign is set, another Kubernetes runs here, and the
# kubelet's directories, the pod cgroups and the pod network may be its.
action=$1 prefix=$2 shim_cgroup=$3 owner_file=$4 firewall_filter=$5 config_dir=$6
runtime_root=$7 kubelet_root=$8 runtime_socket=$9 log_links=${10} restore_dir=${11} sandboxes=${12}
shift 12
look_for_pods

# From here on this container gets no new mounts, so none can come between erase's look and its deleting.
case $action in erase-*) mount --make-rprivate "$host" ;; esac

case $action in
stop-all)
  kill_pods
  remove_cgroups
  unmount_pods
  find_sandboxes
  release_sandboxes
  if [ -z "$foreign" ]; then
    unmount_below /run/calico
    remove_namespaces
    remove_pod_links
    remove_node_links
    remove_node_routes
    remove_rules all
    remove_sets_and_tables
  fi
  ;;
erase-all)
  erase_pod_state
  erase_runtime
  if [ -z "$foreign" ]; then
    erase_kubelet
    erase_network
  fi
  resolve "$log_links"
  prune_links "$at"
  erase_etcd "$@"
  erase_in "${restore_dir%/*}" "${restore_dir##*/}"
  erase_config
  ;;
stop-orphans)
  kill_pods
  remove_pod_cgroups
  unmount_pods
  find_sandboxes
  release_sandboxes
  if [ -z "$foreign" ]; then
    remove_namespaces
    remove_pod_links
    remove_rules pods
  fi
  ;;
erase-orphans)
  erase_pod_state
  [ -n "$foreign" ] || erase_leases
  ;;
release-sandboxes)
  release_sandboxes
  ;;
release-addresses)
  # Once containerd has pods, the leases and rules are theirs.
  if [ -z "$shims$foreign" ]; then
    remove_rules pods
    erase_leases
  fi
  ;;
esac
