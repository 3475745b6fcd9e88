#!/usr/bin/env bash
# A ClickHouse server if a recent one is on the PATH, else its engine behind tests/clickhouse_front.
# shellcheck disable=SC2154 # scripts/services sets cache, repo, parts, dir and ports

chdb_version=26.11.1
chdb_venv=$cache/chdb-core-$chdb_version

clickhouse_on_path() {
    [[ $(clickhouse server --version 2>/dev/null) =~ version\ ([0-9]+) ]] &&
        ((BASH_REMATCH[1] >= 24))
}

clickhouse_install() {
    has curl || from_conda curl curl || missing curl
    clickhouse_on_path && return
    # Its dependencies, pandas and pyarrow, serve only data frames.
    install_once "$chdb_venv" venv_create "$chdb_venv" --no-deps "chdb-core==$chdb_version" ||
        die "could not install chdb-core: put ClickHouse 24 or later on the PATH"
}

clickhouse_configure() {
    choose_ports 1
    exports WEIR_CLICKHOUSE_URL "http://127.0.0.1:${ports[0]}"
}

clickhouse_launch() {
    if clickhouse_on_path; then
        cp "$parts/clickhouse.xml" "$dir/config.xml"
        # The watchdog would fork, and signals would reach it instead of the server.
        spawn "$dir/clickhouse" env CLICKHOUSE_WATCHDOG_ENABLE=0 clickhouse server \
            --config-file="$dir/config.xml" -- --http_port="${ports[0]}" --path="$dir/data/"
    else
        spawn "$dir/clickhouse" env TZ=UTC PYTHONPATH="$repo/tests" \
            "$chdb_venv/bin/python" -B -m clickhouse_front "${ports[0]}" "$dir/data"
    fi
}

clickhouse_await() {
    await "$dir/clickhouse" curl -fsS --noproxy '*' -m 5 "http://127.0.0.1:${ports[0]}/ping"
}
