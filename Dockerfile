# docker build --target cuda -t gpukde . && docker run --rm --gpus all gpukde
# docker build --target cpu -t gpukde-cpu . && docker run --rm gpukde-cpu

FROM python:3.12-slim AS wheel
WORKDIR /src
COPY pyproject.toml README.md ./
COPY gpukde gpukde
COPY kernels kernels
RUN pip wheel --no-cache-dir --no-deps --wheel-dir /wheels .

FROM python:3.12-slim AS base
RUN useradd --create-home --uid 1000 gpukde
COPY --from=wheel /wheels /wheels
WORKDIR /home/gpukde
CMD ["python", "-m", "gpukde"]

FROM base AS cpu
RUN pip install --no-cache-dir /wheels/*.whl
USER 1000

# CUDA comes as wheels, and the NVIDIA container runtime supplies the host's driver.
FROM base AS cuda
ENV NVIDIA_VISIBLE_DEVICES=all NVIDIA_DRIVER_CAPABILITIES=compute,utility
RUN pip install --no-cache-dir "$(echo /wheels/*.whl)[cuda13]" \
    "cupy-cuda13x[ctk]==14.*" "cuda-toolkit==13.0.*"
USER 1000
