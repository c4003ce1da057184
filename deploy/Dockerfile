# From the root of the checkout: docker build --file deploy/Dockerfile --tag stream-logit:0.1.0 .
ARG PYTHON_VERSION=3.14

FROM python:${PYTHON_VERSION}-slim AS build
WORKDIR /src
COPY pyproject.toml README.md ./
COPY stream_logit stream_logit
RUN --mount=type=cache,target=/root/.cache/pip \
    python -m venv /opt/stream-logit \
    && /opt/stream-logit/bin/pip install '.[confluent,registry]'

# Kernels are compiled for a kind of CPU that every host has, not for the one that builds the image.
# Polars needs x86-64-v3 too.
FROM python:${PYTHON_VERSION}-slim AS amd64
ENV NUMBA_CPU_NAME=x86-64-v3 NUMBA_CPU_FEATURES=+avx2

FROM python:${PYTHON_VERSION}-slim AS arm64
ENV NUMBA_CPU_NAME=generic

# hadolint ignore=DL3006
FROM ${TARGETARCH}
RUN groupadd --gid 10001 stream-logit \
    && useradd --uid 10001 --gid 10001 --home-dir /var/lib/stream-logit stream-logit \
    && install -d -o 10001 -g 10001 /var/lib/stream-logit /var/cache/stream-logit
COPY --from=build /opt/stream-logit /opt/stream-logit

ENV XDG_CACHE_HOME=/var/cache \
    PATH=/opt/stream-logit/bin:$PATH \
    STREAM_LOGIT_HOST=0.0.0.0
# The first prediction compiles the kernels of every option, into the package's folder.
RUN python -c "import stream_logit; stream_logit.SGDLogisticRegression().predict_one({})"
# As volumes, these stay writable under a read-only root.
VOLUME ["/var/lib/stream-logit", "/var/cache/stream-logit"]
WORKDIR /var/lib/stream-logit

# By number, so that Kubernetes can tell that it is not root.
USER 10001:10001
EXPOSE 8000
ENTRYPOINT ["stream-logit"]
CMD ["--help"]
