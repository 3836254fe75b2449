#!/usr/bin/env bash
# A stand-in for the repo-servers that fail with "unable to make loader", which no registry has.
# It follows their use of the volume, and no more.
#
# Each line of stdin is a request, made of the functions below. The reply is the request's output
# and its exit status, each ended by a NUL. A repository is named by the uuid of its clone.
# shellcheck disable=SC2317 # The functions are called by requests.

root=$TMPDIR/_argocd-repo
mkdir -p "$root" && chmod 300 "$root" || exit

git_in() {
  git -C "$root/$1" -c gc.autoDetach=false -c maintenance.autoDetach=false "${@:2}"
}

# take REPOSITORY REVISION: opens the clone and checks the revision out.
# A failure leaves the clone open.
take() {
  chmod 700 "$root/$1" 2>/dev/null
  if [[ ! -e $root/$1/.git ]]; then
    mkdir -p "$root/$1" && git_in "$1" init -q --template= &&
      git_in "$1" remote add origin "file://$HOME/origins/$1" || return
  fi
  if ! git_in "$1" cat-file -e "$2" 2>/dev/null; then
    git_in "$1" fetch -q origin "$2" --force --prune || return
  fi
  git_in "$1" checkout -q --force "$2" && git_in "$1" clean -qffdx
}

seal() {
  chmod 0 "$root/$1"
}

# The file globbing of 2.8 to 3.0 enters a clone, and never leaves it.
enter() {
  cd "$root/$1" || return
}

# Unlike in later releases, kustomize inherits the server's working directory.
build() {
  kustomize build "$root/$1/overlay"
}

# finish REPOSITORY: builds, and seals whatever came of it.
finish() {
  local status
  build "$1"
  status=$?
  seal "$1" && return $status
}

while read -r request; do
  eval "$request" </dev/null 2>&1
  printf '\0%d\0' $?
done
