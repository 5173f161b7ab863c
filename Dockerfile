# The two bases must have the same C library. docs/docker.md describes the arguments.
ARG BUILD_IMAGE=rust:1.95-bookworm
ARG RUNTIME_IMAGE=debian:bookworm-slim

FROM ${BUILD_IMAGE} AS build
ARG FEATURES=iceberg,engine
# Empty means the optimised profile that suits the features.
ARG PROFILE=
WORKDIR /src
COPY Cargo.toml Cargo.lock ./
COPY build-support build-support
COPY src src
# Cargo goes by modification times, and the cache may hold a later build of other sources: hence touch.
RUN --mount=type=cache,id=mini-registry,target=/usr/local/cargo/registry,sharing=locked \
    --mount=type=cache,id=mini-target,target=/target,sharing=locked \
    set -eu; \
    case "$FEATURES" in *engine*) profile=${PROFILE:-engine} ;; *) profile=${PROFILE:-release} ;; esac; \
    case "$profile" in dev) output=debug ;; *) output=$profile ;; esac; \
    touch src/lib.rs src/main.rs; \
    cargo build --locked --target-dir /target --profile "$profile" --no-default-features --features "$FEATURES"; \
    strip -o /mini "/target/$output/mini"

FROM ${RUNTIME_IMAGE}
# A new named volume takes this directory's mode, so any uid can use it.
RUN install -d -o 1000 -g 1000 -m 0777 /data
COPY --from=build /mini /usr/local/bin/mini
COPY LICENSE /usr/share/doc/mini/LICENSE
ENV MINI_DIR=/data MINI_IP_BIND=0.0.0.0
USER 1000:1000
VOLUME /data
# S3, the Lance catalog, the Iceberg catalog and the admin page.
EXPOSE 8333 9101 8181 23646
HEALTHCHECK --interval=2s --timeout=5s --start-period=30s --retries=5 CMD ["mini", "health"]
ENTRYPOINT ["mini"]
CMD []
