#!/usr/bin/env bash
# Three Redis masters. The first three ports are for clients, the others for the cluster bus.
# shellcheck disable=SC2154 # scripts/services sets dir and ports

redis_cluster_install() { redis_install; }

redis_cluster_configure() {
    local urls
    choose_ports 6
    urls=$(printf 'redis://127.0.0.1:%s,' "${ports[@]:0:3}")
    exports WEIR_TEST_REDIS_CLUSTER "${urls%,}"
}

redis_cluster_launch() {
    local node
    for node in 0 1 2; do
        redis_spawn "${ports[node]}" --cluster-enabled yes --cluster-port "${ports[node + 3]}" \
            --cluster-announce-ip 127.0.0.1
    done
}

redis_cluster_await() {
    local port addresses=()
    for port in "${ports[@]:0:3}"; do
        await "$dir/redis-$port" redis_says "$port" PONG ping
        addresses+=("127.0.0.1:$port")
    done
    if [[ ! -e $dir/joined ]]; then
        quietly timeout 120 redis-cli --cluster create "${addresses[@]}" --cluster-yes
        touch "$dir/joined"
    fi
    for port in "${ports[@]:0:3}"; do
        await "$dir/redis-$port" redis_says "$port" cluster_state:ok cluster info
    done
}
