package accelgate.yarn;

import java.io.Serializable;
import java.lang.reflect.Field;
import java.util.ArrayList;
import java.util.Collection;
import java.util.List;
import java.util.stream.Collectors;

import com.fasterxml.jackson.databind.node.ObjectNode;
import org.apache.hadoop.yarn.server.nodemanager.api.deviceplugin.Device;
import org.apache.hadoop.yarn.server.nodemanager.containermanager.container.Container;
import org.apache.hadoop.yarn.server.nodemanager.containermanager.linux.resources.ResourceHandler;
import org.apache.hadoop.yarn.server.nodemanager.containermanager.linux.resources.gpu.GpuResourceHandlerImpl;
import org.apache.hadoop.yarn.server.nodemanager.containermanager.resourceplugin.ResourcePlugin;
import org.apache.hadoop.yarn.server.nodemanager.containermanager.resourceplugin.deviceframework.DeviceMappingManager;
import org.apache.hadoop.yarn.server.nodemanager.containermanager.resourceplugin.deviceframework.DevicePluginAdapter;
import org.apache.hadoop.yarn.server.nodemanager.containermanager.resourceplugin.fpga.FpgaDevice;
import org.apache.hadoop.yarn.server.nodemanager.containermanager.resourceplugin.fpga.FpgaDiscoverer;
import org.apache.hadoop.yarn.server.nodemanager.containermanager.resourceplugin.fpga.FpgaResourcePlugin;
import org.apache.hadoop.yarn.server.nodemanager.containermanager.resourceplugin.gpu.GpuDevice;

/**
 * The devices that one plugin schedules. Hadoop has a class of device for each sort of plugin, with no common type:
 * GpuDevice, FpgaDevice, and Device for the device framework.
 */
final class DevicePool {
  final String resource;
  final ResourceHandler handler;
  final List<Serializable> devices;

  /** The handler must have been bootstrapped, which is when it discovers its devices. */
  DevicePool(String resource, ResourcePlugin plugin, ResourceHandler handler) throws ReflectiveOperationException {
    Collection<? extends Serializable> found;
    if (plugin instanceof DevicePluginAdapter) {
      found = ((DevicePluginAdapter) plugin).getDeviceMappingManager().getAllAllowedDevices().get(resource);
    } else if (plugin instanceof FpgaResourcePlugin) {
      Field discoverer = FpgaResourcePlugin.class.getDeclaredField("fpgaDiscoverer"); // there is no getter
      discoverer.setAccessible(true);
      found = ((FpgaDiscoverer) discoverer.get(plugin)).getCurrentFpgaInfo();
    } else {
      found = ((GpuResourceHandlerImpl) handler).getGpuAllocator().getAllowedGpus();
    }
    this.resource = resource;
    this.handler = handler;
    this.devices = found == null ? new ArrayList<>() : new ArrayList<>(found);
  }

  long requestedBy(Container container) {
    return DeviceMappingManager.getRequestedDeviceCount(resource, container.getResource());
  }

  List<Serializable> assignedTo(Container container) {
    return container.getResourceMappings().getAssignedResources(resource);
  }

  /** Finds a device that any plugin described among this pool's. */
  List<Serializable> find(Serializable device) {
    String name = nameOf(device);
    boolean exact = devices.contains(device);
    return devices.stream().filter(own -> exact ? own.equals(device) : nameOf(own).equals(name)).collect(Collectors.toList());
  }

  /** Tells whether a device that find does not know may still be one of this pool's, under another description. */
  boolean mayContain(String recordedResource, Serializable device) {
    if (devices.isEmpty() || recordedResource.equals(resource) && sourceOf(device).equals(sourceOf(devices.get(0)))) {
      return false; // the same plugin no longer lists it
    }
    String kind = kindOf(device);
    String ownKind = kindOf(devices.get(0));
    return kind.isEmpty() || ownKind.isEmpty() || kind.equals(ownKind);
  }

  void describe(Serializable device, ObjectNode entry) {
    entry.put("resource", resource);
    if (device instanceof GpuDevice) {
      entry.put("source", "gpu-plugin").put("minor", ((GpuDevice) device).getMinorNumber());
    } else if (device instanceof FpgaDevice) {
      FpgaDevice fpga = (FpgaDevice) device;
      entry.put("source", "fpga-plugin").put("major", fpga.getMajor()).put("minor", fpga.getMinor());
    } else {
      Device node = (Device) device;
      entry.put("source", "device-plugin");
      if (node.getMajorNumber() >= 0 && node.getMinorNumber() >= 0) {
        entry.put("major", node.getMajorNumber()).put("minor", node.getMinorNumber());
      }
      if (!node.getDevPath().isEmpty()) {
        entry.put("path", node.getDevPath());
      }
    }
  }

  static boolean isDevice(Serializable assigned) {
    return assigned instanceof GpuDevice || assigned instanceof FpgaDevice || assigned instanceof Device;
  }

  /** A name that is the same under a stock plugin and under ours, whose ids are the stock plugins' minor numbers. */
  private static String nameOf(Serializable device) {
    if (device instanceof GpuDevice) {
      return "gpu " + ((GpuDevice) device).getMinorNumber();
    }
    if (device instanceof FpgaDevice) {
      return "fpga " + ((FpgaDevice) device).getMinor();
    }
    return kindOf(device).isEmpty() ? device.toString() : kindOf(device) + " " + ((Device) device).getId();
  }

  /** Returns "gpu" or "fpga", or "" for a device of a third party's plugin. */
  private static String kindOf(Serializable device) {
    if (device instanceof Device) {
      return InventoryPlugin.kindOf((Device) device);
    }
    return device instanceof GpuDevice ? "gpu" : "fpga";
  }

  private static String sourceOf(Serializable device) {
    return device.getClass().getName() + " " + kindOf(device);
  }

  @Override
  public String toString() {
    return resource + "=" + devices;
  }
}
