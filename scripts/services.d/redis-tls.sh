#!/usr/bin/env bash
# A Redis server and a cluster of one node, both with TLS and a password. The ports are the
# server's plain and TLS one, the node's plain and TLS one, and the cluster bus.
# shellcheck disable=SC2154 # scripts/services sets dir and ports

redis_tls_install() {
    redis_install
    need_openssl
}

redis_tls_configure() {
    local password
    choose_ports 5
    quietly make_certificates
    password=$(openssl rand -hex 16)
    echo "$password" >"$dir/password"
    exports \
        WEIR_TEST_REDIS_GUARDED "redis://:$password@127.0.0.1:${ports[0]}" \
        WEIR_TEST_REDIS_TLS "rediss://:$password@127.0.0.1:${ports[1]}" \
        WEIR_TEST_REDIS_ONE_SHARD "redis://:$password@127.0.0.1:${ports[2]}" \
        WEIR_TEST_REDIS_TLS_CLUSTER "rediss://:$password@127.0.0.1:${ports[3]}" \
        WEIR_TEST_REDIS_CA "$dir/ca.pem"
}

redis_tls_launch() {
    local secure=(
        --requirepass "$(<"$dir/password")" --tls-auth-clients no --tls-ca-cert-file "$dir/ca.pem"
        --tls-cert-file "$dir/server.crt" --tls-key-file "$dir/server.key"
    )
    redis_spawn "${ports[0]}" --tls-port "${ports[1]}" "${secure[@]}"
    redis_spawn "${ports[2]}" --tls-port "${ports[3]}" "${secure[@]}" --tls-cluster yes \
        --cluster-enabled yes --cluster-port "${ports[4]}" --cluster-announce-ip 127.0.0.1
}

redis_tls_await() {
    local -x REDISCLI_AUTH
    REDISCLI_AUTH=$(<"$dir/password")
    await "$dir/redis-${ports[0]}" redis_says "${ports[0]}" PONG ping
    await "$dir/redis-${ports[2]}" redis_says "${ports[2]}" PONG ping
    redis_says "${ports[2]}" cluster_slots_assigned:16384 cluster info ||
        quietly redis_says "${ports[2]}" OK cluster addslotsrange 0 16383
    await "$dir/redis-${ports[2]}" redis_says "${ports[2]}" cluster_state:ok cluster info
}
