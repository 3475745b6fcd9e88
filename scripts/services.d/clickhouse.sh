#!/usr/bin/env bash
# ClickHouse's HTTP server: a recent `clickhouse` on the PATH, else the one inside chdb-core.
# That one cannot listen for HTTPS, so socat ends TLS in front of either.
# The ports are for HTTP, HTTPS and the native protocol.
# shellcheck disable=SC2154 # scripts/services sets cache, repo, parts, dir and ports

chdb_version=26.11.1
chdb_venv=$cache/chdb-core-$chdb_version
# chdb serves for as long as a query of its own runs.
chdb_server='
from chdb import _chdb
wait = "SELECT sleepEachRow(1) FROM system.numbers SETTINGS max_block_size = 1 FORMAT Null"
_chdb.query(f"SYSTEM START LISTEN HTTP; {wait}", "TabSeparated", path="data")'

clickhouse_on_path() {
    [[ $(clickhouse server --version 2>/dev/null) =~ version\ ([0-9]+) ]] &&
        ((BASH_REMATCH[1] >= 25))
}

clickhouse_install() {
    has curl || from_conda curl curl || missing curl
    has socat || from_conda socat socat || missing socat
    need_openssl
    clickhouse_on_path && return
    # Its dependencies, pandas and pyarrow, serve only data frames.
    install_once "$chdb_venv" venv_create "$chdb_venv" --no-deps "chdb-core==$chdb_version" ||
        die "could not install chdb-core: put ClickHouse 25 or later on the PATH"
}

clickhouse_configure() {
    choose_ports 3
    quietly make_certificates
    openssl rand -hex 16 >"$dir/password"
    mkdir "$dir/config.d"
    cp "$parts/clickhouse.xml" "$dir/config.xml"
    cp "$repo/deploy/clickhouse/grafana.xml" "$dir/config.d"
    exports \
        WEIR_CLICKHOUSE_URL "http://127.0.0.1:${ports[0]}" \
        WEIR_TEST_CLICKHOUSE_TLS_URL "https://127.0.0.1:${ports[1]}" \
        WEIR_TEST_CLICKHOUSE_PASSWORD "$(<"$dir/password")" \
        WEIR_TEST_CLICKHOUSE_CA "$dir/ca.pem"
}

# Both servers read config.xml from the folder that they start in.
clickhouse_launch() {
    local password server=("$chdb_venv/bin/python" -B -c "$chdb_server")
    if clickhouse_on_path; then
        # The watchdog would fork, and signals would reach it instead of the server.
        server=(env CLICKHOUSE_WATCHDOG_ENABLE=0 clickhouse server --config-file=config.xml)
    fi
    password=$(<"$dir/password")
    CLICKHOUSE_PORT=${ports[0]} CLICKHOUSE_NATIVE_PORT=${ports[2]} TZ=UTC \
        CLICKHOUSE_PASSWORD=$password CLICKHOUSE_GRAFANA_PASSWORD=$password \
        spawn "$dir/clickhouse" "${server[@]}"
    spawn "$dir/tls" socat \
        "OPENSSL-LISTEN:${ports[1]},bind=127.0.0.1,reuseaddr,fork,backlog=128,cert=server.pem,verify=0" \
        "TCP:127.0.0.1:${ports[0]}"
}

clickhouse_await() {
    local ask=(curl -fsS --noproxy '*' -m 5 --cacert "$dir/ca.pem" --data-binary 'SELECT 1')
    await "$dir/clickhouse" "${ask[@]}" "http://127.0.0.1:${ports[0]}"
    await "$dir/tls" "${ask[@]}" "https://127.0.0.1:${ports[1]}"
}
