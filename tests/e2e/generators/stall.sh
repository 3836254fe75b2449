#!/bin/sh
# A filter for git's data that stops part of the way while the file `stall` exists.
# With arguments it filters that command's output, as `uploadpack.packObjectsHook` does.

pass() {
  if [ -e "$HOME/stall" ]; then
    dd bs=1024 count=256 iflag=fullblock status=none
    echo $$ >"$HOME/stalled.new" && mv "$HOME/stalled.new" "$HOME/stalled"
    while [ -e "$HOME/stall" ]; do sleep 0.1; done
  fi
  cat
}

if [ $# -gt 0 ]; then "$@" | pass; else pass; fi
