#compdef rke
_rke() {
  local -a next
  next=(${(f)"$(rke next-words "${(@)words[2,CURRENT-1]}" 2>/dev/null)"})
  compadd -a next || _files
}
if [[ $funcstack[1] == _rke ]]; then _rke; else compdef _rke rke; fi
