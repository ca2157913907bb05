# The `shardmill` command, without the Python package. To work on the current folder, as its owner:
#
#   docker build --tag shardmill .
#   docker run --rm --user "$(id -u):$(id -g)" --volume "$PWD:/data" shardmill run pipeline.yaml

FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked --package shardmill && strip target/release/shardmill

FROM debian:bookworm-slim
# The certificates are for buckets and URLs, and the C++ library is for the codecs of `grid`.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates libstdc++6 tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --create-home shardmill \
    && install --directory --owner shardmill --group shardmill /data
COPY --from=build /source/target/release/shardmill /usr/local/bin/shardmill
COPY LICENSE /usr/share/doc/shardmill/LICENSE
# Numbers, so that Kubernetes can tell that this is not root.
USER 10001:10001
WORKDIR /data
# Process 1 ignores every signal that it does not handle, so tini takes that place.
ENTRYPOINT ["tini", "--", "shardmill"]
CMD ["--help"]
