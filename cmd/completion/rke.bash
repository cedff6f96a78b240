# shellcheck shell=bash
_rke() {
  local word
  COMPREPLY=()
  while IFS= read -r word; do
    [[ $word != "${COMP_WORDS[COMP_CWORD]}"* ]] || COMPREPLY+=("$word")
  done <<<"$(rke next-words "${COMP_WORDS[@]:1:COMP_CWORD-1}" 2>/dev/null)"
  [[ -n ${COMPREPLY[0]-} ]] || COMPREPLY=()
}
complete -o default -F _rke rke
