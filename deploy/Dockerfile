# From the root of the checkout: docker build --file deploy/Dockerfile --tag stream-logit:0.1.0 .
ARG PYTHON_VERSION=3.11

FROM python:${PYTHON_VERSION}-slim AS build
WORKDIR /src
COPY pyproject.toml README.md ./
COPY stream_logit stream_logit
RUN --mount=type=cache,target=/root/.cache/pip \
    python -m venv /opt/stream-logit \
    && /opt/stream-logit/bin/pip install '.[confluent,registry]'

FROM python:${PYTHON_VERSION}-slim
RUN groupadd --gid 10001 stream-logit \
    && useradd --uid 10001 --gid 10001 --home-dir /var/lib/stream-logit stream-logit \
    && install -d -o 10001 -g 10001 /var/lib/stream-logit /var/cache/stream-logit
COPY --from=build /opt/stream-logit /opt/stream-logit

# Numba's cache is keyed on the CPU, so the kernels are compiled where the image runs, not here.
ENV NUMBA_CACHE_DIR=/var/cache/stream-logit \
    PATH=/opt/stream-logit/bin:$PATH \
    STREAM_LOGIT_HOST=0.0.0.0
# As volumes, these stay writable under a read-only root.
VOLUME ["/var/lib/stream-logit", "/var/cache/stream-logit"]
WORKDIR /var/lib/stream-logit

# By number, so that Kubernetes can tell that it is not root.
USER 10001:10001
EXPOSE 8000
ENTRYPOINT ["stream-logit"]
CMD ["--help"]
