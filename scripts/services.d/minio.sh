#!/usr/bin/env bash
# An S3-compatible object store with one bucket.
# shellcheck disable=SC2154 # scripts/services sets dir and ports

minio_bucket=weir

minio_install() {
    has curl || from_conda curl curl || missing curl
    need_openssl
    has minio || from_conda minio minio-server || missing MinIO
}

minio_configure() {
    choose_ports 1
    openssl rand -hex 8 >"$dir/key"
    openssl rand -hex 16 >"$dir/secret"
    exports \
        WEIR_TEST_S3_ENDPOINT "http://127.0.0.1:${ports[0]}" \
        WEIR_TEST_S3_BUCKET "$minio_bucket" \
        WEIR_TEST_S3_KEY "$(<"$dir/key")" \
        WEIR_TEST_S3_SECRET "$(<"$dir/secret")"
}

minio_launch() {
    MINIO_ROOT_USER=$(<"$dir/key") MINIO_ROOT_PASSWORD=$(<"$dir/secret") \
        MINIO_BROWSER=off MINIO_UPDATE=off MINIO_CALLHOME_ENABLE=off \
        spawn "$dir/minio" minio server --address "127.0.0.1:${ports[0]}" --certs-dir "$dir/certs" "$dir/data"
}

# minio_ask CURL_OPTION...: a signed request for the bucket.
minio_ask() {
    curl -fsS --noproxy '*' -m 5 --aws-sigv4 aws:amz:us-east-1:s3 --config - "$@" \
        "http://127.0.0.1:${ports[0]}/$minio_bucket" <<<"user = $(<"$dir/key"):$(<"$dir/secret")"
}

minio_has_bucket() { minio_ask --head || minio_ask -X PUT; }

minio_await() { await "$dir/minio" minio_has_bucket; }
