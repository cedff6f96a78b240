# shellcheck shell=dash disable=SC2154
# Arguments: the directory, then NAME TARGET for each link.
locate "$1"
shift
dir=$at
mkdir -p "$dir"
while [ $# -gt 0 ]; do
  ln -sfn "$2" "$dir/$1"
  shift 2
done
prune_links "$dir"
