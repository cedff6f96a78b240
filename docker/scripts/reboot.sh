# shellcheck shell=dash disable=SC2154
# Asks the host's own init for an orderly reboot.
if [ -d "$host/run/systemd/system" ] && host_program systemctl; then
  set -- "$program" reboot
elif host_program reboot; then
  set -- "$program"
else
  fail "the host has neither systemctl nor reboot"
fi
say asking
# The shutdown may end the program, which is no refusal.
status=0
nsenter -t 1 -m -- "$@" >&2 || status=$?
if [ "$status" -gt 0 ] && [ "$status" -lt 128 ]; then
  say refused
  fail "$* ended with status $status"
fi
