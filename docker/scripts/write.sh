# shellcheck shell=dash disable=SC2154
# Arguments: TOKEN, then PATH SIZE MODE OWNER for each file on the input, then --, then paths to remove.
token=$1
shift
staged='' dirs='' count=0

discard_staged() { for file in $staged; do rm -f "$file"; done; }

# The lists hold one path a line.
IFS=$newline
set -f
trap discard_staged EXIT
trap 'exit 1' PIPE TERM

stage() {
  while [ "$1" != -- ]; do
    locate "${1%/*}"
    [ -d "$at/" ] || mkdir -p "$at"
    [ ! -d "$at/${1##*/}" ] || fail "$1 is a directory, where a file belongs: move it away"
    count=$((count + 1))
    file=$at/.rke-tmp.$token.$count
    staged=$staged$file$newline dirs=$dirs$at$newline
    receive "$file" "$2"
    [ "$4" = 0:0 ] || chown "$4" "$file"
    [ "$3" = 600 ] || chmod "$3" "$file"
    shift 4
  done
}

stage "$@"
await_commit
# shellcheck disable=SC2086
[ -z "$staged" ] || "$flush" $staged
for file in $staged; do
  mv -fT "$file" "${file%/*}/${1##*/}"
  shift 4
done
staged=''
shift
for file; do
  locate "${file%/*}"
  [ -d "$at" ] || continue
  rm -f "$at/${file##*/}"
  dirs=$dirs$at$newline
done
# shellcheck disable=SC2086
[ -z "$dirs" ] || "$flush" $dirs
