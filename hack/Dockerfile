# The contents of hack/image's image, for those who have a container engine:
#
#   docker build -f hack/Dockerfile -t registry.example.com/clusterwarden:0.1.0 .
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo rustc --locked --release --bin clusterwarden -- -C target-feature=+crt-static

FROM scratch
COPY --from=build /source/target/release/clusterwarden /source/LICENSE /
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
USER 65532:65532
ENTRYPOINT ["/clusterwarden"]
CMD ["serve"]
