# From the root of the checkout: docker build -f packaging/Dockerfile -t phpbpf .
FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo xtask package \
    && install -D target/dist/phpbpf /image/usr/bin/phpbpf \
    && install -D -m 644 /etc/ssl/certs/ca-certificates.crt /image/etc/ssl/certs/ca-certificates.crt \
    && install -d -m 1777 /image/tmp

FROM scratch
COPY --from=build /image /
ENTRYPOINT ["/usr/bin/phpbpf"]
CMD ["serve"]
