# shellcheck shell=dash disable=SC2154
# INTERFACE ADDRESS. Says which machine answers for the address, if one does.
answer=$(arping -D -c 2 -w 2 -I "$1" "$2" 2>&1) || true
case $answer in
*'reply from'*'['*']'*)
  answer=${answer#*[}
  say holder "${answer%%]*}"
  ;;
*'Received 0 '*) ;;
*) fail "$answer" ;;
esac
