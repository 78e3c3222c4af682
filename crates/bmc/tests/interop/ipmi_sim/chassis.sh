#!/bin/sh
# The machine behind ipmi_sim, kept as files in the working directory: `get NAME...` or `set NAME VALUE`.
set -eu
verb=$1
shift
case "$verb $1" in
get*) for name; do echo "$name:$(cat "$name")"; done ;;
"set shutdown") echo 0 >power ;;
set*) echo "$2" >"$1" ;;
esac
if [ "$verb" = set ]; then echo "$*" >>log; fi
