# shellcheck shell=dash disable=SC2154
# Deleting the cluster's files. Users choose some of these directories and may share them, so
# only known names go, and a directory itself only once it is empty.

# Someone's files, or a mount, may rightly keep a directory.
remove_if_empty() {
  local dir
  for dir; do
    resolve "${dir%/*}"
    rmdir "$at/${dir##*/}" 2>/dev/null || true
  done
}

# erase_in DIR PATTERN...
erase_in() {
  local pattern
  resolve "$1"
  shift
  for pattern; do
    # shellcheck disable=SC2086 # a glob
    erase "$at"/$pattern
  done
}

erase_runtime() {
  if own_store; then erase_in "$runtime_root" 'io.containerd.*' tmpmounts; fi
  remove_if_empty "$runtime_root"
  erase_in /run rke
  erase_in /var/lib/rke bin
  remove_if_empty /var/lib/rke
}

# find_volume_data sets $spared to the directories that hold files although their volume is not mounted: a pod wrote
# there while the mount was missing, or a driver keeps its volumes there. The kubelet would not delete these either.
find_volume_data() {
  local dir
  spared=$newline
  resolve "$kubelet_root"
  for dir in "$at"/pods/*/volumes/*/* "$at"/pods/*/volume-subpaths/* "$at"/plugins/*; do
    case ${dir%/*} in
    *io~empty-dir | *io~secret | *io~configmap | *io~projected | *io~downward-api | *io~git-repo) continue ;;
    esac
    if [ -d "$dir" ] && [ -n "$(find "$dir" -type f -size +0c ! -name vol_data.json | head -n 1)" ]; then
      spared=$spared$dir$newline
    fi
  done
}

# erase_unless_spared FILE...
erase_unless_spared() {
  local file
  for file; do
    case $spared in
    *"$newline$file$newline"*) ;;
    *"$newline$file/"*) erase_unless_spared "$file"/* ;;
    *) erase "$file" ;;
    esac
  done
}

erase_kubelet() {
  find_volume_data
  erase_unless_spared "$at/pods" "$at/plugins"
  erase_in "$kubelet_root" plugins_registry pod-resources pods-api device-plugins pki checkpoints image_manager \
    '*_manager_state' '*_pods_state' config.json
  # A kubelet uses these whatever its root.
  erase_in /var/lib/kubelet device-plugins
  erase_in /var/lib/kubelet/pki kubelet.crt kubelet.key
  remove_if_empty "$kubelet_root/volumeplugins" "$kubelet_root" /var/lib/kubelet/pki /var/lib/kubelet/volumeplugins \
    /var/lib/kubelet
  erase_in /etc/systemd/logind.conf.d 99-kubelet.conf
  erase_in /var/log/pods '*_*_*'
  resolve /var/log/containers
  prune_links "$at"
  erase_in "$prefix/var/lib" cri-dockerd
  erase_in /run cri-dockerd.sock dockershim.sock
}

erase_network() {
  erase_leases
  erase_in /etc/cni/net.d 10-flannel.conflist 10-flannel.conf 10-canal.conflist 10-calico.conflist calico-kubeconfig
  erase_in /run flannel calico
  erase_in /var/lib calico
}

# erase_etcd DATA WAL... deletes each log first, since only a log means data.
erase_etcd() {
  while [ $# -gt 0 ]; do
    erase_in "$2" '*.wal' '*.wal.broken' '[01].tmp' restored.tmp 'set-aside-*'
    erase "$at".set-aside-*
    erase_in "$1" member restore.tmp recover.tmp 'set-aside-*'
    shift 2
  done
}

# Those of cluster.yml's files that the host did not have before.
erase_created_files() {
  local file
  resolve "$config_dir/rke/created-files"
  [ -f "$at" ] || return 0
  while IFS= read -r file; do
    case $file in /?*) ;; *) continue ;; esac
    resolve "${file%/*}"
    [ -d "$at/${file##*/}" ] || rm -f "$at/${file##*/}"
  done <"$at"
}

erase_config() {
  local name
  erase_in "$config_dir" admission.yaml audit-policy.yaml cloud-config kube-api-authn-webhook.yaml \
    '*.rkestate' '.rke-tmp.*'
  erase_in "$config_dir/ssl" 'kubecfg-kube-*.yaml' encryption.yaml '.rke-tmp.*' 'kube-etcd-*.pem' 'kube-kubelet-*.pem'
  for name in admin apiserver apiserver-proxy-client apiserver-requestheader-ca apiserver-etcd-client \
    controller-manager scheduler proxy node kubelet service-account-token ca-signer ca; do
    erase_in "$config_dir/ssl" "kube-$name-key.pem" "kube-$name.pem"
  done
  erase_created_files
  resolve "$config_dir/rke"
  for name in "$at"/*; do
    [ "rke/${name##*/}" = "$owner_file" ] || erase "$name"
  done
  erase_in "$config_dir" "$owner_file" rke
  remove_if_empty "$config_dir/ssl" "$config_dir" /etc/kubernetes # under a prefix, the kubelet's mount point
}
