<?xml version="1.0"?>
<configuration>
  <property>
    <name>mapreduce.map.resource.yarn.io/gpu</name>
    <value>1</value>
  </property>
  <property>
    <name>mapreduce.reduce.resource.yarn.io/fpga</name>
    <value>1</value>
  </property>
  <property><name>mapreduce.framework.name</name><value>yarn</value></property>
</configuration>
