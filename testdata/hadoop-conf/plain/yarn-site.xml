<?xml version="1.0"?>
<configuration>
    <property>
        <name>yarn.nodemanager.linux-container-executor.path</name>
        <value>/opt/hadoop/bin/container-executor</value> <!-- the C program -->
    </property>
</configuration>
