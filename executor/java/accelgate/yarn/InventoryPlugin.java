package accelgate.yarn;

import java.io.File;
import java.io.IOException;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.TreeSet;
import java.util.stream.Collectors;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import org.apache.hadoop.conf.Configured;
import org.apache.hadoop.util.Shell.ShellCommandExecutor;
import org.apache.hadoop.yarn.conf.YarnConfiguration;
import org.apache.hadoop.yarn.server.nodemanager.api.deviceplugin.Device;
import org.apache.hadoop.yarn.server.nodemanager.api.deviceplugin.DevicePlugin;
import org.apache.hadoop.yarn.server.nodemanager.api.deviceplugin.DevicePluginScheduler;
import org.apache.hadoop.yarn.server.nodemanager.api.deviceplugin.DeviceRegisterRequest;
import org.apache.hadoop.yarn.server.nodemanager.api.deviceplugin.DeviceRuntimeSpec;
import org.apache.hadoop.yarn.server.nodemanager.api.deviceplugin.YarnRuntimeType;
import org.apache.hadoop.yarn.server.nodemanager.containermanager.linux.privileged.PrivilegedOperationExecutor;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * A device plugin that asks the accelgate command which devices of one kind exist, and which to allocate.
 *
 * <p>This class must not be public. Hadoop wants each method declared in the configured class itself, and javac
 * redeclares in a public class the public methods that it inherits from a package-private one.
 */
abstract class InventoryPlugin extends Configured implements DevicePlugin, DevicePluginScheduler {
  private static final Logger LOG = LoggerFactory.getLogger(InventoryPlugin.class);
  private static final long TIMEOUT_MILLISECONDS = 60_000;
  /** Followed by the kind, this is a Device's status, which the NodeManager stores with it and never compares. */
  private static final String MARK = "accelgate ";

  private final String kind;
  private Set<Device> devices;

  InventoryPlugin(String kind) {
    this.kind = kind;
  }

  /** Returns the kind of one of our devices, and "" for another plugin's. */
  static String kindOf(Device device) {
    String status = String.valueOf(device.getStatus());
    return status.startsWith(MARK) ? status.substring(MARK.length()) : "";
  }

  @Override
  public DeviceRegisterRequest getRegisterRequestInfo() throws IOException {
    String executor = AccelgateContainerExecutor.class.getName();
    if (!executor.equals(getConf().getTrimmed(YarnConfiguration.NM_CONTAINER_EXECUTOR))) {
      throw new IOException(getClass().getName() + " works only with accelgate's executor class; set "
          + YarnConfiguration.NM_CONTAINER_EXECUTOR + " to " + executor);
    }
    return DeviceRegisterRequest.Builder.newInstance().setResourceName(setting("resource-name", "yarn.io/" + kind)).build();
  }

  /** The NodeManager asks twice, for its allocator and for the ResourceManager, and both must get one answer. */
  @Override
  public synchronized Set<Device> getDevices() throws IOException {
    if (devices == null) {
      Set<Device> found = new TreeSet<>();
      for (JsonNode entry : ask("devices", kind, setting("devices", kind + "=all"))) {
        found.add(Device.Builder.newInstance()
            .setId(entry.get("number").asInt()).setDevPath(entry.get("path").asText()).setBusID(entry.get("pci").asText())
            .setMajorNumber(entry.get("major").asInt()).setMinorNumber(entry.get("minor").asInt())
            .setHealthy(true).setStatus(MARK + kind).build());
      }
      devices = found;
    }
    return devices;
  }

  /** The choice is only a preference, since the executor refuses an unavailable device. So a failure here fails no job. */
  @Override
  public Set<Device> allocateDevices(Set<Device> free, int count, Map<String, String> environment) {
    List<Device> candidates = new ArrayList<>(free);
    try {
      String numbers = candidates.stream().map(device -> String.valueOf(device.getId())).collect(Collectors.joining(","));
      Set<Integer> chosen = new TreeSet<>();
      ask("choose", kind, String.valueOf(count), numbers).forEach(number -> chosen.add(number.asInt()));
      candidates.removeIf(device -> !chosen.contains(device.getId()));
    } catch (IOException e) {
      LOG.warn("allocating the first free devices, since accelgate did not choose: {}", e.getMessage());
    }
    return candidates.stream().limit(count).collect(Collectors.toCollection(TreeSet::new));
  }

  /** The executor gives a container its devices, whatever its runtime. Even an empty spec would set Docker's runtime. */
  @Override
  public DeviceRuntimeSpec onDevicesAllocated(Set<Device> allocated, YarnRuntimeType runtime) {
    return null;
  }

  @Override
  public void onDevicesReleased(Set<Device> released) {
    // The executor has already ended the container's lease.
  }

  private String setting(String name, String fallback) {
    return getConf().getTrimmed("accelgate.yarn." + kind + "." + name, fallback);
  }

  private JsonNode ask(String... args) throws IOException {
    List<String> command = new ArrayList<>(Arrays.asList(program(), "yarn"));
    command.addAll(Arrays.asList(args));
    ShellCommandExecutor process = new ShellCommandExecutor(command.toArray(new String[0]), null, null, TIMEOUT_MILLISECONDS);
    try {
      process.execute();
    } catch (IOException e) {
      throw new IOException(String.join(" ", command) + ": " + (process.isTimedOut() ? "timed out" : e.getMessage()), e);
    }
    return new ObjectMapper().readTree(process.getOutput());
  }

  /** By default this is PREFIX/bin/accelgate, where the executor is PREFIX/lib/accelgate/bin/container-executor. */
  private String program() throws IOException {
    File executor = new File(PrivilegedOperationExecutor.getContainerExecutorExecutablePath(getConf())).getCanonicalFile();
    File installed = new File(executor.getParent(), "../../../bin/accelgate").getCanonicalFile();
    return getConf().getTrimmed("accelgate.yarn.command", installed.canExecute() ? installed.getPath() : "accelgate");
  }
}
