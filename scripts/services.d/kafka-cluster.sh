#!/usr/bin/env bash
# Three Kafka nodes, broker-1 to broker-3, with Kafka's default timeouts. Each is a broker and a
# controller. The first three ports are for clients, the others for the controllers.
# shellcheck disable=SC2154 # scripts/services sets parts, dir and ports

kafka_cluster_install() { kafka_install; }

kafka_cluster_configure() {
    local node id brokers
    choose_ports 6
    id=$(openssl rand -hex 11)
    for node in 1 2 3; do
        cat "$parts/kafka.properties" - >"$dir/broker-$node.properties" <<END
node.id=$node
log.dirs=$dir/data-$node
listeners=PLAINTEXT://127.0.0.1:${ports[node - 1]},CONTROLLER://127.0.0.1:${ports[node + 2]}
advertised.listeners=PLAINTEXT://127.0.0.1:${ports[node - 1]}
controller.quorum.voters=1@127.0.0.1:${ports[3]},2@127.0.0.1:${ports[4]},3@127.0.0.1:${ports[5]}
default.replication.factor=3
min.insync.replicas=2
# So one broker coordinates all groups, and one all transactions.
offsets.topic.num.partitions=1
transaction.state.log.num.partitions=1
END
        kafka_format "$dir/broker-$node.properties" "$id"
    done
    brokers=$(printf '127.0.0.1:%s,' "${ports[@]:0:3}")
    exports WEIR_TEST_KAFKA_CLUSTER "${brokers%,}"
}

kafka_cluster_launch() {
    local node
    for node in 1 2 3; do kafka_spawn "$dir/broker-$node" "$dir/broker-$node.properties"; done
}

kafka_cluster_await() {
    local node
    for node in 1 2 3; do kafka_started "$dir/broker-$node"; done
}
