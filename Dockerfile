# Targets: "test" runs the suite, and "rxbench" is a small image that runs the benchmark.
# scripts/container builds them, and runs them with the options that they need.

# Debian 12 or a later relative, and any image with Go in /usr/local/go.
ARG BASE_IMAGE=debian:bookworm-slim
ARG GO_IMAGE=golang:1.24-bookworm

FROM ${GO_IMAGE} AS go

FROM ${BASE_IMAGE} AS ucx
RUN apt-get update \
 && apt-get install -y --no-install-recommends libucx0 \
 && rm -rf /var/lib/apt/lists/* /var/cache/apt/*

FROM ucx AS source
RUN apt-get update \
 && apt-get install -y --no-install-recommends ca-certificates gcc iproute2 libc6-dev libnuma-dev libucx-dev mpich nftables pkg-config ucx-utils \
 && rm -rf /var/lib/apt/lists/* /var/cache/apt/*
COPY --from=go /usr/local/go /usr/local/go
ENV PATH=/usr/local/go/bin:$PATH
WORKDIR /src
# Fetched now, so that the tests run without a network.
COPY go.mod go.sum ./
COPY grpclink/go.mod grpclink/go.sum grpclink/
COPY grpclink/oteltest/go.mod grpclink/oteltest/go.sum grpclink/oteltest/
RUN go mod download && go -C grpclink mod download && go -C grpclink/oteltest mod download
COPY . .

FROM source AS test
ENTRYPOINT ["scripts/test"]

FROM source AS build
RUN go build -ldflags=-s -o /rxbench ./cmd/rxbench

FROM ucx AS rxbench
COPY --from=build /rxbench /usr/local/bin/rxbench
USER 65532:65532
ENTRYPOINT ["rxbench"]
