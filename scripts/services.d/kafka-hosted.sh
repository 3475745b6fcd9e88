#!/usr/bin/env bash
# Another Kafka node, with the limits of Hosted.java.
# shellcheck disable=SC2154 # scripts/services sets parts, dir and ports, and kafka.sh kafka_jars

kafka_hosted_install() {
    has javac || from_conda java 'openjdk>=17,<22' || missing "A JDK, 17 or later,"
    kafka_install
}

kafka_hosted_configure() {
    kafka_configure >/dev/null
    quietly javac --release 17 -cp "$kafka_jars/*" -d "$dir/plugins" "$parts/Hosted.java"
    cat >>"$dir/server.properties" <<'END'
create.topic.policy.class.name=Hosted$SmallRecords
authorizer.class.name=Hosted$KnownGroups
END
    exports WEIR_TEST_KAFKA_HOSTED "127.0.0.1:${ports[0]}"
}

kafka_hosted_launch() { kafka_launch; }
kafka_hosted_await() { kafka_await; }
