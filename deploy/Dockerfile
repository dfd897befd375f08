# One image for the head and the workers. From the repository's root:
#   docker build -f deploy/Dockerfile -t greenline .
# Projects' commands run in it, so build your own FROM this one with their compilers and tools.

FROM python:3.12-trixie AS build
WORKDIR /source
RUN pip install --no-cache-dir "uv>=0.13,<0.14"
COPY . .
RUN uv build --wheel --out-dir /wheels \
    && uv export --frozen --no-dev --no-emit-project --no-hashes --quiet --output-file /wheels/locked.txt

FROM python:3.12-slim-trixie
# Compose's health check needs wget, and KubeRay's probes need the `default` extra of Ray.
RUN apt-get update \
    && apt-get install -y --no-install-recommends bubblewrap git git-lfs make procps tini wget \
    && rm -rf /var/lib/apt/lists/*
RUN --mount=from=build,source=/wheels,target=/wheels \
    pip install --no-cache-dir --constraint /wheels/locked.txt /wheels/*.whl "ray[default]"
COPY deploy/greenline-node /usr/local/bin/
RUN useradd --create-home --uid 1000 greenline && install -d -o greenline /state /cache
USER 1000
WORKDIR /home/greenline
ENV GREENLINE_STATE_DIR=/state GREENLINE_CACHE_DIR=/cache
EXPOSE 8765
ENTRYPOINT ["tini", "--", "greenline-node"]
CMD ["head"]
