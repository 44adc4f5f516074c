# A desktop with an NVIDIA GPU and the `cuda` extra: finer voxels and finer features.
/**:
  ros__parameters:
    device: cuda
    map:
      voxel: 0.03
    semantics:
      resolution: 512
