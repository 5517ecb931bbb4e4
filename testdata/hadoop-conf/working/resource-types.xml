<?xml version="1.0"?>
<configuration>
  <property>
    <name>yarn.resource-types</name>
    <value>yarn.io/gpu,yarn.io/fpga,licences</value>
  </property>
  <property>
    <name>yarn.resource-types.licences.maximum-allocation</name>
    <value>100</value>
  </property>
</configuration>
