#!/usr/bin/env bash
# Programs that tests start by themselves. Needs tools.sh, and the repository as the current folder.
# shellcheck disable=SC2154 # tools.sh sets cache

from_apt() { has apt-get && apt-get update -qq >&2 && apt-get install -qq -y "$@" >&2; }

need_node_modules() {
    node -e 'process.exit(+(parseInt(process.versions.node) < 20))' 2>/dev/null ||
        from_conda node 'nodejs>=20' || missing "Node.js 20 or later"
    [[ tests/browser/node_modules/.package-lock.json -nt tests/browser/package-lock.json ]] ||
        npm ci --prefix tests/browser --no-audit --no-fund >&2
}

need_chromium() {
    has chromium || has chromium-browser || from_apt chromium || die "Chromium is needed on the PATH"
}

# The differential test's second opinion.
need_duckdb() {
    local version=2.0.1 folder
    folder=$cache/duckdb-$version
    need_python
    install_once "$folder" venv_create "$folder" "duckdb-cli==$version" || die "could not install DuckDB"
    export DUCKDB_BIN=$folder/bin/duckdb
}

need_prometheus() { has prometheus || from_conda prometheus prometheus || missing Prometheus; }

# Unpacked rather than installed, which would start a server. conda-forge's Prometheus comes without it.
promtool_unpack_debian() (mkdir -p "$1" && cd "$1" && apt-get -qq download prometheus && dpkg-deb -x ./*.deb .)

need_promtool() {
    local folder=$cache/debian-promtool
    has promtool && return
    install_once "$folder" promtool_unpack_debian "$folder" ||
        { apt-get update -qq >&2 && install_once "$folder" promtool_unpack_debian "$folder"; } ||
        die "promtool is needed on the PATH"
    PATH=$PATH:$folder/usr/bin
}
