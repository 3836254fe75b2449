# Any Debian image with Rust 1.91 or later.
ARG BUILDER=rust:1.94-slim-bookworm

# The builder runs natively and cross-compiles, so neither architecture needs an emulator.
FROM --platform=$BUILDPLATFORM $BUILDER AS build
ARG TARGETARCH
WORKDIR /build
# Without relocations, the start of a shim has a quarter fewer page faults. The code then has a fixed
# address; the stack and the heap stay randomised.
RUN set -eu; \
    case "$TARGETARCH" in \
      amd64) cpu=x86_64 ;; \
      arm64) cpu=aarch64 ;; \
      *) echo "cannot build for '$TARGETARCH': use linux/amd64 or linux/arm64" >&2; exit 1 ;; \
    esac; \
    target=$cpu-unknown-linux-gnu; \
    linker=$cpu-linux-gnu-gcc; \
    if ! command -v "$linker"; then \
      apt-get update; \
      apt-get install -y --no-install-recommends "crossbuild-essential-$TARGETARCH"; \
    fi; \
    [ -d "$(rustc --print target-libdir --target "$target")" ] || rustup target add "$target"; \
    mkdir .cargo; \
    printf '%s\n' \
      "build.target = '$target'" \
      "target.$target.linker = '$linker'" \
      "target.$target.rustflags = ['-Ctarget-feature=+crt-static', '-Crelocation-model=static']" \
      >.cargo/config.toml; \
    { rustc --version; getconf GNU_LIBC_VERSION; } >/toolchain.txt

# The archive uses none of zstd's slower strategies, which are half of its size.
ENV CFLAGS="-DZSTD_EXCLUDE_GREEDY_BLOCK_COMPRESSOR -DZSTD_EXCLUDE_LAZY_BLOCK_COMPRESSOR \
-DZSTD_EXCLUDE_LAZY2_BLOCK_COMPRESSOR -DZSTD_EXCLUDE_BTLAZY2_BLOCK_COMPRESSOR \
-DZSTD_EXCLUDE_BTOPT_BLOCK_COMPRESSOR -DZSTD_EXCLUDE_BTULTRA_BLOCK_COMPRESSOR \
-DHUF_FORCE_DECOMPRESS_X1 -DZSTD_FORCE_DECOMPRESS_SEQUENCES_SHORT"

# The dependencies get a layer of their own, which a change in src/ does not rebuild.
COPY Cargo.toml Cargo.lock build.rs ./
RUN mkdir -p src/config/presets && touch src/lib.rs src/layout.ld && \
    cargo build --release --locked --lib

# COPY keeps file times, so without `touch` Cargo would take that empty build for the newer one.
COPY src src
RUN touch src/lib.rs build.rs && cargo build --release --locked && \
    cp target/*/release/tailbound /tailbound

# For the SBOM of `.ci/release`: the versions of what is linked in beside the crates.
FROM scratch AS toolchain
COPY --from=build /toolchain.txt /

FROM scratch
ARG VERSION=0.2.0
ARG REVISION=""
ARG SOURCE=""
LABEL org.opencontainers.image.title="tailbound" \
      org.opencontainers.image.description="A Kubernetes sidecar that bounds a manifest generator's output and repairs its volume" \
      org.opencontainers.image.version="$VERSION" \
      org.opencontainers.image.revision="$REVISION" \
      org.opencontainers.image.source="$SOURCE"
COPY --from=build /tailbound /tailbound
ENV PATH=/ TAILBOUND_LISTEN="[::]:9847"
# A pod replaces this with its generator's uid and gid.
USER 65532:65532
EXPOSE 9847
ENTRYPOINT ["/tailbound"]
