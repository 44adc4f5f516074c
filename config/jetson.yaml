# A Jetson: its GPU where torch and CuPy can use it, and less work for its CPU and its flash storage.
# JetPack 6 has CUDA 12, so install the `cuda12` extra there.
/**:
  ros__parameters:
    device: auto
    map:
      max_range: 4.0
    live:
      publish_interval: 0.5
      autosave_interval: 120.0
