# shellcheck shell=dash disable=SC2154
# Names a firewall that also filters what the host forwards, and the networks and interfaces in its lasting rules.
firewalls() {
  resolve /etc/firewalld
  if [ -d "$at" ] && pidof firewalld >/dev/null; then
    say firewall firewalld
    ! grep -qsx DefaultZone=trusted "$at/firewalld.conf" || say firewall-names all
    find "$at/" -type f -name '*.xml' -exec cat {} + |
      grep -Eo '[0-9a-fA-F.:]+/[0-9]+|<interface name="[^"]+' | sed 's/.*"//; s/^/firewall-names /'
    return 0
  fi
  resolve /etc/ufw
  grep -qsx ENABLED=yes "$at/ufw.conf" || return 0
  say firewall ufw
  grep -hs '^### tuple ###' "$at/user.rules" "$at/user6.rules" | grep -Eo '[0-9a-fA-F.:]+/[1-9][0-9]*' |
    sed 's/^/firewall-names /'
}
