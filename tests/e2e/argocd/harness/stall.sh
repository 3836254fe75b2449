#!/bin/sh
# A filter for git's data. It stops part of the way for as long as the file `stall` beside it holds
# a part of the working directory's path. With arguments it filters that command's output, as
# `uploadpack.packObjectsHook` does.

here=${0%/*}

pass() {
  if [ -e "$here/stall" ] && echo "$PWD/" | grep -qFf "$here/stall"; then
    dd bs=1024 count=256 iflag=fullblock status=none
    touch "$here/stalled"
    while [ -e "$here/stall" ]; do sleep 0.1; done
  fi
  cat
}

if [ $# -gt 0 ]; then "$@" | pass; else pass; fi
