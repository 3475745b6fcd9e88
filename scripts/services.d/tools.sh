#!/usr/bin/env bash
# Finds programs, and installs missing ones into the cache.

cache=${XDG_CACHE_HOME:-$HOME/.cache}/weir

say() { echo "$*" >&2; }
has() { command -v "$1" >/dev/null; }

die() {
    say "error: $*"
    exit 1
}

# install_once FOLDER COMMAND...: runs COMMAND to fill FOLDER, unless it has succeeded before.
install_once() {
    local folder=$1
    shift
    [[ -e $folder/.installed ]] && return
    mkdir -p "$cache"
    (
        flock 9
        [[ -e $folder/.installed ]] && exit
        say "installing ${folder##*/} into $cache"
        rm -rf "$folder"
        "$@" >&2 9>&- && touch "$folder/.installed"
    ) 9>"$folder.lock"
}

conda_create() {
    local client
    client=$(type -P micromamba mamba conda | head -n 1)
    [[ $client ]] && "$client" create -q -y --override-channels -c conda-forge -p "$@"
}

# from_conda NAME SPEC...: puts conda-forge's packages first on the PATH.
from_conda() {
    local folder=$cache/conda-$1
    shift
    install_once "$folder" conda_create "$folder" "$@" && PATH=$folder/bin:$PATH
}

# missing WHAT: the end of the road for a program that could not be installed.
missing() { die "$1 is needed: install it, or install micromamba so that it can be fetched"; }

need_python() {
    python3 -c 'import sys, ensurepip; sys.exit(sys.version_info < (3, 10))' 2>/dev/null ||
        from_conda python 'python=3.12' || missing "Python 3.10 or later, with venv,"
}

# venv_create FOLDER PIP_ARGUMENT...
venv_create() {
    python3 -m venv "$1" && "$1/bin/python" -m pip install -q --disable-pip-version-check "${@:2}"
}
