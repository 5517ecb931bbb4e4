<?xml version="1.0"?>
<configuration>
  <property>
    <name>yarn.nodemanager.resource-type.licences</name>
    <value>40</value>
  </property>
</configuration>
