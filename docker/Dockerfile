# One image for the SuperLink and the SuperNodes. For a GPU: --build-arg TORCH_BACKEND=cu130
FROM python:3.12-slim

ARG TORCH_BACKEND=cpu
COPY pyproject.toml README.md LICENSE /source/
COPY fedlm_guard /source/fedlm_guard
COPY strategies /source/strategies
COPY clients /source/clients
RUN pip install --no-cache-dir uv \
    && uv pip install --system --no-cache --compile-bytecode \
        --torch-backend="${TORCH_BACKEND}" /source \
    && rm -rf /source \
    && useradd --uid 1000 --create-home fedlm \
    # Compose runs the image as whoever owns the keys.
    && chmod 777 /home/fedlm

ENV HOME=/home/fedlm USER=fedlm \
    FLWR_TELEMETRY_ENABLED=0 FLWR_DISABLE_UPDATE_CHECK=1 \
    HF_HUB_DISABLE_TELEMETRY=1 RAY_USAGE_STATS_ENABLED=0
USER 1000
WORKDIR /home/fedlm
