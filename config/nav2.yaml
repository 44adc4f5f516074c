# Nav2 (Jazzy) for a round robot on two wheels whose only sensor is the camera. See docs/navigation.md.
#   ros2 launch nav2_bringup navigation_launch.py params_file:=nav2.yaml
# Set both robot_radius to robot.radius, and max_obstacle_height and max_height to robot.height.
global_costmap:
  global_costmap:
    ros__parameters:
      global_frame: map
      robot_base_frame: base_link
      robot_radius: 0.25
      footprint_padding: 0.01
      resolution: 0.05
      track_unknown_space: true  # or what was never seen counts as free
      update_frequency: 2.0
      plugins: [static_layer, inflation_layer]
      static_layer:
        plugin: nav2_costmap_2d::StaticLayer
        map_topic: /freeocc/map
        map_subscribe_transient_local: true
        subscribe_to_updates: true
        footprint_clearing_enabled: true
      inflation_layer:
        plugin: nav2_costmap_2d::InflationLayer
        inflation_radius: 0.7
        cost_scaling_factor: 4.0
        inflate_around_unknown: true  # or only the robot's centre keeps off what was never seen

local_costmap:
  local_costmap:
    ros__parameters:
      global_frame: odom
      robot_base_frame: base_link
      robot_radius: 0.25
      footprint_padding: 0.01
      resolution: 0.05
      track_unknown_space: true
      rolling_window: true
      width: 3
      height: 3
      update_frequency: 5.0
      plugins: [static_layer, obstacle_layer, inflation_layer]
      static_layer:
        plugin: nav2_costmap_2d::StaticLayer
        map_topic: /freeocc/map
        map_subscribe_transient_local: true
        subscribe_to_updates: true
      obstacle_layer:  # what moves, sooner than the map has it
        plugin: nav2_costmap_2d::ObstacleLayer
        combination_method: 2  # one ray does not make an unknown cell free
        observation_sources: things rays
        things:
          topic: /freeocc/points
          data_type: PointCloud2
          min_obstacle_height: 0.15
          max_obstacle_height: 1.2
        rays:  # those that end on the floor or overhead clear too
          topic: /freeocc/points
          data_type: PointCloud2
          marking: false
          clearing: true
          min_obstacle_height: -1.0
          max_obstacle_height: 5.0
      inflation_layer:
        plugin: nav2_costmap_2d::InflationLayer
        inflation_radius: 0.7
        cost_scaling_factor: 4.0
        inflate_around_unknown: true

planner_server:
  ros__parameters:
    planner_plugins: [GridBased]
    GridBased:
      plugin: nav2_navfn_planner::NavfnPlanner
      allow_unknown: false
      tolerance: 0.25

# Pure pursuit turns on the spot and never reverses, so the robot drives where the camera looks.
controller_server:
  ros__parameters:
    failure_tolerance: 2.0
    progress_checker_plugins: [progress_checker]
    goal_checker_plugins: [goal_checker]
    controller_plugins: [FollowPath]
    progress_checker:
      plugin: nav2_controller::PoseProgressChecker
    goal_checker:
      plugin: nav2_controller::SimpleGoalChecker
      xy_goal_tolerance: 0.15
      yaw_goal_tolerance: 0.1
    FollowPath:
      plugin: nav2_regulated_pure_pursuit_controller::RegulatedPurePursuitController
      desired_linear_vel: 0.5
      lookahead_dist: 0.4
      rotate_to_heading_angular_vel: 0.8
      rotate_to_heading_min_angle: 0.5
      regulated_linear_scaling_min_radius: 0.9
      regulated_linear_scaling_min_speed: 0.25
      max_allowed_time_to_collision_up_to_carrot: 0.6
      use_cost_regulated_linear_velocity_scaling: false

# /freeocc/points comes only with frames whose pose is trusted. When it stops, so does the robot.
collision_monitor:
  ros__parameters:
    base_frame_id: base_link
    odom_frame_id: odom
    cmd_vel_in_topic: cmd_vel_smoothed
    cmd_vel_out_topic: cmd_vel
    source_timeout: 0.7
    polygons: [approach]
    approach:
      type: polygon
      action_type: approach
      footprint_topic: local_costmap/published_footprint
      time_before_collision: 1.0
      min_points: 6
    observation_sources: [camera]
    camera:
      type: pointcloud
      topic: /freeocc/points
      min_height: 0.15
      max_height: 1.2

# navigation_launch.py starts this server too, and it fails without a plugin.
docking_server:
  ros__parameters:
    dock_plugins: [dock]
    dock:
      plugin: opennav_docking::SimpleChargingDock
