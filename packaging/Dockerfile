# From the root of the checkout: docker build -f packaging/Dockerfile -t phpbpf .
FROM docker.io/library/rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo xtask package

FROM scratch
COPY --from=build /src/target/dist/phpbpf /usr/bin/phpbpf
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/ca-certificates.crt
WORKDIR /tmp
ENTRYPOINT ["/usr/bin/phpbpf"]
CMD ["serve"]
