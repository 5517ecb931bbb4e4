package accelgate.yarn;

import java.io.File;
import java.io.IOException;
import java.net.URI;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardCopyOption;
import java.util.List;

import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.node.ArrayNode;
import com.fasterxml.jackson.databind.node.ObjectNode;
import org.apache.hadoop.yarn.server.nodemanager.containermanager.container.Container;
import org.apache.hadoop.yarn.server.nodemanager.containermanager.linux.runtime.DelegatingLinuxContainerRuntime;
import org.apache.hadoop.yarn.server.nodemanager.containermanager.linux.runtime.LinuxContainerRuntimeConstants;
import org.apache.hadoop.yarn.server.nodemanager.containermanager.runtime.ContainerExecutionException;
import org.apache.hadoop.yarn.server.nodemanager.containermanager.runtime.ContainerRuntimeContext;
import org.slf4j.LoggerFactory;

/**
 * Writes a container's devices to a file beside its launch script, which only the NodeManager can write.
 * The runtime is the one place that is called after the devices are allocated and before the executor runs.
 */
final class AllocationRuntime extends DelegatingLinuxContainerRuntime {
  private static final String FILE_NAME = "accelgate-devices.json";

  private final ObjectMapper json = new ObjectMapper();
  private List<DevicePool> pools;

  void setPools(List<DevicePool> pools) {
    this.pools = pools;
  }

  @Override
  public void launchContainer(ContainerRuntimeContext context) throws ContainerExecutionException {
    File file = write(context);
    try {
      super.launchContainer(context);
    } finally {
      remove(file);
    }
  }

  @Override
  public void relaunchContainer(ContainerRuntimeContext context) throws ContainerExecutionException {
    File file = write(context);
    try {
      super.relaunchContainer(context);
    } finally {
      remove(file);
    }
  }

  private File write(ContainerRuntimeContext context) throws ContainerExecutionException {
    URI script = context.getExecutionAttribute(LinuxContainerRuntimeConstants.NM_PRIVATE_CONTAINER_SCRIPT_PATH).toUri();
    Path file = new File(script.getPath()).toPath().resolveSibling(FILE_NAME);
    try {
      Path temporary = Files.createTempFile(file.getParent(), FILE_NAME, null); // mode 0600
      Files.write(temporary, json.writeValueAsBytes(describe(context.getContainer())));
      return Files.move(temporary, file, StandardCopyOption.ATOMIC_MOVE).toFile();
    } catch (IOException e) {
      throw new ContainerExecutionException("cannot write " + file + ": " + e + "; check that disk");
    }
  }

  private ObjectNode describe(Container container) {
    ObjectNode allocation = json.createObjectNode().put("version", 1).put("container", container.getContainerId().toString());
    ArrayNode managed = allocation.putArray("managed");
    ArrayNode devices = allocation.putArray("devices");
    for (DevicePool pool : pools) {
      pool.devices.forEach(device -> pool.describe(device, managed.addObject()));
      pool.assignedTo(container).forEach(device -> pool.describe(device, devices.addObject()));
    }
    return allocation;
  }

  /** The executor removes the file when it has read it, but a launch may fail before that. */
  private static void remove(File file) {
    if (!file.delete() && file.exists()) {
      LoggerFactory.getLogger(AllocationRuntime.class).warn("cannot remove {}", file);
    }
  }
}
