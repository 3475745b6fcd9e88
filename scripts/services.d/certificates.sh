#!/usr/bin/env bash
# TLS for the services.
# shellcheck disable=SC2154 # scripts/services sets dir

need_openssl() { has openssl || from_conda openssl openssl || missing OpenSSL; }

# Writes ca.pem, and server.crt and server.key for loopback, into the service's folder.
# server.pem holds the last two.
make_certificates() {
    local key=(-newkey rsa:2048 -nodes)
    openssl req -x509 "${key[@]}" -days 3650 -subj "/CN=Weir test CA for ${dir##*/}" \
        -keyout "$dir/ca.key" -out "$dir/ca.pem" &&
        openssl req "${key[@]}" -subj /CN=localhost \
            -keyout "$dir/server.key" -out "$dir/server.csr" &&
        openssl x509 -req -in "$dir/server.csr" -days 3650 -set_serial 1 \
            -CA "$dir/ca.pem" -CAkey "$dir/ca.key" -out "$dir/server.crt" \
            -extfile <(echo 'subjectAltName=IP:127.0.0.1,DNS:localhost') &&
        cat "$dir/server.key" "$dir/server.crt" >"$dir/server.pem"
}
