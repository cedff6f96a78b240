# shellcheck shell=dash disable=SC2154
locate "$1"
if present "$at"; then
  sum=$(sha256sum <"$at")
  say sha256 "${sum%% *}"
fi
