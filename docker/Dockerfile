# From the repository's root: docker build -f docker/Dockerfile --target cpu -t freeocc .
FROM ros:jazzy-ros-base AS base
SHELL ["/bin/bash", "-o", "pipefail", "-c"]

COPY package.xml /src/package.xml
# ROS keeps only the newest version of each package, so none can be pinned.
# hadolint ignore=DL3008
RUN apt-get update \
    && rosdep update --rosdistro jazzy \
    && rosdep install --yes --from-paths /src --ignore-src \
    && apt-get install --yes --no-install-recommends python3-venv ros-jazzy-realsense2-camera \
    && rm -rf /var/lib/apt/lists/*

RUN python3 -m venv --system-site-packages /opt/venv
ENV PATH=/opt/venv/bin:$PATH PIP_NO_CACHE_DIR=1 HF_HOME=/models ROS_HOME=/data NUMBA_CACHE_DIR=/opt/kernels

# Where to get torch, such as PyTorch's index of CPU-only builds. The default build has several GB of CUDA libraries.
ARG TORCH_INDEX=""
# hadolint ignore=DL3013
RUN pip install ${TORCH_INDEX:+--index-url "$TORCH_INDEX"} torch==2.14.1 torchvision==0.29.1 "numpy<2"

COPY . /src
WORKDIR /opt/freeocc
RUN . /opt/ros/jazzy/setup.bash \
    && pip install "/src[apt]" \
    && colcon build --base-paths /src --merge-install --cmake-args -DCMAKE_BUILD_TYPE=Release \
    && rm -rf build log \
    && . install/setup.bash \
    && python3 -m freeocc_ros.nodes.warmup \
    && mkdir -p /models /data \
    && chmod -R a+rwX /models /data /opt/kernels
# Any user may run it, and need not have a home.
ENV HOME=/data USER=freeocc

COPY docker/entrypoint.sh /entrypoint.sh
ENTRYPOINT ["/entrypoint.sh"]
# ros2 launch passes SIGINT on to the nodes, and so the map is saved.
STOPSIGNAL SIGINT
CMD ["ros2", "launch", "freeocc_ros", "d435i.launch.py"]

FROM base AS cuda
ENV NVIDIA_VISIBLE_DEVICES=all NVIDIA_DRIVER_CAPABILITIES=compute,utility
RUN pip install "/src[apt,cuda]"

FROM base AS cpu
ENV CUDA_VISIBLE_DEVICES=""
