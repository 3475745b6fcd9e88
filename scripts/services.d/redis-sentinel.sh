#!/usr/bin/env bash
# A Redis primary, its replica, and one Sentinel that watches them as the service `weir`, in the order
# of their ports. The servers and the Sentinel have different passwords.
# shellcheck disable=SC2154 # scripts/services sets dir and ports

redis_sentinel_install() { redis_install; }

redis_sentinel_configure() {
    local login=redis://:server-secret@127.0.0.1
    choose_ports 3
    # Sentinel keeps what it learns in this file.
    cat >"$dir/sentinel.conf" <<END
bind 127.0.0.1
port ${ports[2]}
requirepass sentinel-secret
sentinel monitor weir 127.0.0.1 ${ports[0]} 1
sentinel auth-pass weir server-secret
sentinel down-after-milliseconds weir 2000
sentinel failover-timeout weir 5000
END
    exports \
        WEIR_TEST_REDIS_SENTINEL "redis+sentinel${login#redis}:${ports[2]}/weir" \
        WEIR_TEST_REDIS_SENTINEL_ITSELF "redis://:sentinel-secret@127.0.0.1:${ports[2]}" \
        WEIR_TEST_REDIS_WATCHED "$login:${ports[0]},$login:${ports[1]}"
}

redis_sentinel_launch() {
    local both=(--requirepass server-secret --masterauth server-secret --repl-diskless-sync-delay 0)
    redis_spawn "${ports[0]}" "${both[@]}"
    redis_spawn "${ports[1]}" "${both[@]}" --replicaof 127.0.0.1 "${ports[0]}"
}

redis_sentinel_await() {
    local -x REDISCLI_AUTH=server-secret
    await "$dir/redis-${ports[0]}" redis_says "${ports[0]}" PONG ping
    if [[ ! -e $dir/sentinel.pid ]]; then
        # Started any sooner, Sentinel would take ten seconds to find the replica.
        await "$dir/redis-${ports[1]}" redis_says "${ports[0]}" state=online info replication
    fi
    spawn "$dir/sentinel" redis-server "$dir/sentinel.conf" --sentinel
    REDISCLI_AUTH=sentinel-secret
    await "$dir/sentinel" redis_says "${ports[2]}" master-link-status sentinel replicas weir
}
