# shellcheck shell=dash disable=SC2154
token=$1 path=$2 size=$3 mode=$4 overwrite=$5 modified=$6
locate "${path%/*}"
target=$at/${path##*/} staged=$at/.rke-tmp.$token

refuse_if_taken() {
  if [ "$overwrite" = false ] && { [ -e "$target" ] || [ -L "$target" ]; }; then
    say exists
    exit 1
  fi
}

refuse_if_taken
mkdir -p "$at"
# What a power cut left of earlier uploads.
find "$at" -maxdepth 1 -type f -name '.rke-tmp.*' -mmin +60 -exec rm -f {} \;
trap 'rm -f "$staged"' EXIT
trap 'exit 1' PIPE TERM
receive "$staged" "$size"
await_commit
chmod "$mode" "$staged"
[ -z "$modified" ] || touch -d "@$modified" "$staged"
"$flush" "$staged"
refuse_if_taken
mv -fT "$staged" "$target"
"$flush" "$at"
