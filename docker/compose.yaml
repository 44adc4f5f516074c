# A D435i and the five nodes: docker compose -f docker/compose.yaml up cpu (or cuda)
x-suite: &suite
  network_mode: host
  ipc: host  # DDS hands images over in shared memory
  # Only its owner can open that memory, so this must be the user who runs RViz and Nav2 on the host.
  user: "${HOST_UID:-1000}:${HOST_GID:-1000}"
  group_add: [video, plugdev]
  environment: [ROS_DOMAIN_ID]
  volumes:
    - /dev:/dev  # the camera's devices come and go with its cable
    - models:/models
    - maps:/data
  device_cgroup_rules:
    - c 81:* rmw  # video
    - c 189:* rmw  # USB
  stop_grace_period: 70s
  restart: unless-stopped

services:
  cpu:
    <<: *suite
    profiles: [cpu]
    build: {context: .., dockerfile: docker/Dockerfile, target: cpu, args: [TORCH_INDEX]}
  cuda:
    <<: *suite
    profiles: [cuda]
    build: {context: .., dockerfile: docker/Dockerfile, target: cuda}
    deploy:
      resources:
        reservations:
          devices:
            - {driver: nvidia, count: all, capabilities: [gpu]}

volumes:
  models:
  maps:
