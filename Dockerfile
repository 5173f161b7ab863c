# The runtime's C library must be no older than the build's. docs/docker.md describes the arguments.
ARG SOURCE=cargo
ARG BUILD_IMAGE=rust:1.95-bookworm
ARG UNZIP_IMAGE=busybox:1.37
ARG RUNTIME_IMAGE=debian:trixie-slim

FROM ${BUILD_IMAGE} AS cargo
ARG FEATURES=engine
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
    find src -name lib.rs -o -name main.rs | xargs touch; \
    cargo build --locked --target-dir /target --profile "$profile" --features "$FEATURES"; \
    strip -o /mini "/target/$output/mini"

FROM ${UNZIP_IMAGE} AS wheel
COPY dist /dist
RUN set -eu; \
    set -- /dist/mini_lakehouse-*linux*_"$(uname -m)".whl; \
    [ $# = 1 ] && [ -f "$1" ] || { echo "dist/ must hold one Linux wheel for $(uname -m); run scripts/wheel" >&2; exit 1; }; \
    unzip -p "$1" '*.data/scripts/mini' >/mini; \
    chmod 755 /mini

FROM ${SOURCE} AS build

FROM ${RUNTIME_IMAGE}
# For the health checks and scripts that were written for MinIO's image.
ARG PACKAGES="ca-certificates curl minio-client"
RUN set -eu; \
    [ -n "$PACKAGES" ] || exit 0; \
    apt-get update -qq; \
    apt-get install --yes -qq --no-install-recommends $PACKAGES; \
    rm -rf /var/lib/apt/lists/*; \
    [ ! -e /usr/bin/minio-client ] || ln -s /usr/bin/minio-client /usr/local/bin/mc
# A new named volume takes its directory's mode, so any uid can use it. MinIO's users know /export.
# What they mount under /root must stay in reach once the server has left root.
RUN install -d -m 0777 /data /export && install -d -m 0755 /root
COPY --from=build /mini /usr/local/bin/mini
# For scripts that call MinIO by name.
RUN ln -s mini /usr/local/bin/minio
COPY LICENSE /usr/share/doc/mini/LICENSE
# Not MINI_DIR, which would keep the health check from a server that is given another directory.
ENV MINI_DEFAULT_DIR=/data MINI_IP_BIND=0.0.0.0
# It starts as root, to take a volume that root owns, and is this user before it listens.
ARG RUN_AS=1000:1000
ENV MINI_RUN_AS=${RUN_AS}
# Writable by any uid, and beside a read-only root.
ENV MC_CONFIG_DIR=/dev/shm/mc
VOLUME /data
# S3, the Lance catalog and its SQL, the Iceberg catalog and the admin page.
EXPOSE 8333 9101 9102 8181 23646
# S3 and the admin page, on MinIO's command line.
EXPOSE 9000 9001
HEALTHCHECK --interval=2s --timeout=5s --start-period=30s --retries=5 CMD ["mini", "health"]
ENTRYPOINT ["mini"]
CMD []
