# From the project's root:
#
#   docker build --file deploy/Dockerfile --build-arg DEVICE=cuda --tag dist-textgraph:cuda .

# cpu or cuda
ARG DEVICE=cpu

# KubeRay starts Ray with bash, which this image has. Its probes are HTTP, so they need no wget.
FROM python:3.11-slim AS cpu
RUN apt-get update \
    && apt-get install --yes --no-install-recommends libgomp1 \
    && rm -rf /var/lib/apt/lists/*

# torch's packages include the CUDA libraries, and the node provides the driver.
FROM cpu AS cuda
# Triton, which torch may call, compiles its launchers when they are first used.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends gcc libc6-dev \
    && rm -rf /var/lib/apt/lists/*
# Some clusters mount the driver here, without adding it to the library path.
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility \
    LD_LIBRARY_PATH=/usr/local/nvidia/lib64 \
    PATH=$PATH:/usr/local/nvidia/bin

FROM ${DEVICE}

# An index with another build of torch. The default build has CUDA, which a CPU image does not need.
ARG TORCH_INDEX_URL
COPY constraints.txt /src/
RUN if [ -n "$TORCH_INDEX_URL" ]; then set -- --no-deps --index-url "$TORCH_INDEX_URL"; fi \
    && pip install --no-cache-dir --constraint /src/constraints.txt "$@" torch

COPY . /src
RUN pip install --no-cache-dir --constraint /src/constraints.txt "/src[cluster,s3]" \
    && rm -rf /src \
    && useradd --create-home --uid 1000 --user-group app

# A numeric id, because Kubernetes cannot verify that a user name is not root.
USER 1000:1000
WORKDIR /home/app

# Without this file, Ray's head queries cloud metadata addresses.
RUN echo '{}' > ray_bootstrap_config.yaml

# With usage statistics off, Ray still sends one report, so its URL is overridden.
ENV HOME=/home/app \
    HF_HOME=/home/app/.cache/huggingface \
    NUMBA_CACHE_DIR=/home/app/.cache/numba \
    PYTHONUNBUFFERED=1 \
    RAY_USAGE_STATS_ENABLED=0 \
    RAY_USAGE_STATS_REPORT_URL=nowhere:

CMD ["dist-textgraph", "--help"]
