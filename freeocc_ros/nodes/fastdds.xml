<?xml version="1.0" encoding="UTF-8"?>
<!-- For this package's own processes, unless FASTRTPS_DEFAULT_PROFILES_FILE names another file. -->
<profiles xmlns="http://www.eprosima.com">
  <transport_descriptors>
    <!-- The default segment of 512 kB is smaller than one image. -->
    <transport_descriptor>
      <transport_id>roomy_memory</transport_id>
      <type>SHM</type>
      <segment_size>33554432</segment_size>
      <port_queue_capacity>2048</port_queue_capacity>
    </transport_descriptor>
  </transport_descriptors>
  <participant profile_name="freeocc" is_default_profile="true">
    <rtps>
      <userTransports><transport_id>roomy_memory</transport_id></userTransports>
    </rtps>
  </participant>
  <!-- By default, a lost message may wait three seconds to be sent again. -->
  <data_writer profile_name="freeocc_writer" is_default_profile="true">
    <times><heartbeatPeriod><sec>0</sec><nanosec>100000000</nanosec></heartbeatPeriod></times>
  </data_writer>
  <!-- On a busy machine, a new client's request can arrive well before its reply channel is known. -->
  <data_writer profile_name="service">
    <qos><reliability><kind>RELIABLE</kind><max_blocking_time><sec>2</sec></max_blocking_time></reliability></qos>
    <times><heartbeatPeriod><sec>0</sec><nanosec>100000000</nanosec></heartbeatPeriod></times>
  </data_writer>
</profiles>
