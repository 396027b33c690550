ARG RUST_IMAGE=docker.io/library/rust:1-trixie

FROM ${RUST_IMAGE} AS build
WORKDIR /src
COPY . .
# Linked statically, it needs no base image that could go out of support.
RUN cargo rustc --release --locked --no-default-features --bin muster -- -C target-feature=+crt-static \
    && cp target/release/muster /muster

FROM scratch
COPY --from=build /muster /usr/local/bin/muster
# A number, so that the kubelet can check runAsNonRoot.
USER 65532:65532
ENTRYPOINT ["/usr/local/bin/muster"]
