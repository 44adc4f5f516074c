<?xml version="1.0" encoding="UTF-8"?>
<!-- For the nodes on both ends of a lossy network: export FASTRTPS_DEFAULT_PROFILES_FILE=/path/to/this/file -->
<profiles xmlns="http://www.eprosima.com">
  <transport_descriptors>
    <transport_descriptor>
      <transport_id>roomy_memory</transport_id>
      <type>SHM</type>
      <segment_size>33554432</segment_size>
      <port_queue_capacity>8192</port_queue_capacity>
    </transport_descriptor>
    <!-- One datagram to a packet. The default of 64 kB takes 44, and losing any of them loses all. -->
    <transport_descriptor>
      <transport_id>small_packets</transport_id>
      <type>UDPv4</type>
      <maxMessageSize>1400</maxMessageSize>
      <non_blocking_send>true</non_blocking_send>
      <sendBufferSize>4194304</sendBufferSize>
      <receiveBufferSize>4194304</receiveBufferSize>
    </transport_descriptor>
  </transport_descriptors>
  <participant profile_name="freeocc" is_default_profile="true">
    <rtps>
      <userTransports><transport_id>roomy_memory</transport_id><transport_id>small_packets</transport_id></userTransports>
      <useBuiltinTransports>false</useBuiltinTransports>
    </rtps>
  </participant>
  <data_writer profile_name="freeocc_writer" is_default_profile="true">
    <times><heartbeatPeriod><sec>0</sec><nanosec>50000000</nanosec></heartbeatPeriod></times>
  </data_writer>
  <data_writer profile_name="service">
    <qos><reliability><kind>RELIABLE</kind><max_blocking_time><sec>2</sec></max_blocking_time></reliability></qos>
    <times><heartbeatPeriod><sec>0</sec><nanosec>50000000</nanosec></heartbeatPeriod></times>
  </data_writer>
</profiles>
