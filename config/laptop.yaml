# A laptop's CPU, shared with Nav2 and RViz.
/**:
  ros__parameters:
    device: cpu
    live:
      publish_interval: 0.2
