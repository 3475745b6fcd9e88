FROM rust:1.95.0-bookworm AS build
WORKDIR /source
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/source/target \
    cargo build --release --locked \
    && cp target/release/weir /usr/local/bin/weir

FROM debian:12.12-slim
# Debian keeps only the newest version of a package, so a pinned one would soon be gone.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates curl \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --create-home weir
COPY --from=build /usr/local/bin/weir /usr/local/bin/weir
RUN weir init /project && install -d -o weir -g weir /project/state
USER 10001
WORKDIR /project
ENTRYPOINT ["weir"]
CMD ["--help"]
