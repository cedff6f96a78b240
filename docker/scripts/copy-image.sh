# shellcheck shell=dash
# Pipes one image from Docker into the pods' containerd, with the host's own clients.
docker=$1 docker_socket=$2 ctr=$3 runtime_socket=$4 image=$5
# An archive that is cut short lacks its manifest or a layer, so ctr's status stands for both.
nsenter -t 1 -m -- "$docker" --host "unix://$docker_socket" save "$image" </dev/null |
  nsenter -t 1 -m -- "$ctr" --address "$runtime_socket" --namespace k8s.io images import - >/dev/null
