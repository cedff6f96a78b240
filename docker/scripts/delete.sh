# shellcheck shell=dash disable=SC2154
for path; do
  locate "${path%/*}"
  erase "$at/${path##*/}"
done
