package accelgate.yarn;

import java.io.IOException;
import java.io.Serializable;
import java.lang.reflect.Field;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.TimeUnit;

import org.apache.hadoop.yarn.api.records.ContainerId;
import org.apache.hadoop.yarn.server.nodemanager.Context;
import org.apache.hadoop.yarn.server.nodemanager.containermanager.container.Container;
import org.apache.hadoop.yarn.server.nodemanager.containermanager.container.ContainerState;
import org.apache.hadoop.yarn.server.nodemanager.containermanager.container.ResourceMappings;
import org.apache.hadoop.yarn.server.nodemanager.containermanager.linux.resources.ResourceHandlerException;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * Counts the devices that containers hold, so that a launch can wait until its plugins are able to serve it.
 *
 * <p>If a container is killed before the node has reported it as running, the ResourceManager hands out its devices at
 * once, while the NodeManager frees them only when its processes are gone. In between, the FPGA plugin fails the next
 * launch. The other plugins wait, but hold the lock that freeing needs, and so fail it two minutes later.
 *
 * <p>After a restart, the NodeManager recovers each running container in a thread of its own, and a launch that
 * overtakes that thread would get the running container's devices.
 */
final class Reservations {
  private static final Logger LOG = LoggerFactory.getLogger(Reservations.class);
  private static final long TIMEOUT_SECONDS = 120; // as in Hadoop's GPU plugin

  private final Context context;
  private final List<DevicePool> pools;
  private final Field mappingsByResource;
  private final Map<ContainerId, Map<DevicePool, Long>> held = new HashMap<>();
  private Map<ContainerId, Container> unrecovered;

  Reservations(Context context, List<DevicePool> pools) throws ReflectiveOperationException {
    this.context = context;
    this.pools = pools;
    // Only this field lists the record of a resource that is no longer configured.
    mappingsByResource = ResourceMappings.class.getDeclaredField("assignedResourcesMap");
    mappingsByResource.setAccessible(true);
  }

  /** Waits until each pool has as many free devices as the container requests, and counts them as held. */
  synchronized void reserve(Container container) throws ResourceHandlerException {
    unrecovered().remove(container.getContainerId());
    Map<DevicePool, Long> wanted = new HashMap<>();
    pools.forEach(pool -> wanted.put(pool, pool.requestedBy(container)));
    long deadline = System.nanoTime() + TimeUnit.SECONDS.toNanos(TIMEOUT_SECONDS);
    String obstacle = obstacle(wanted);
    if (obstacle != null) {
      LOG.info("{} waits for {}", container.getContainerId(), obstacle);
    }
    for (; obstacle != null; obstacle = obstacle(wanted)) {
      if (System.nanoTime() - deadline > 0 || container.isContainerInFinalStates()) {
        throw new ResourceHandlerException(obstacle + "; submit the job again");
      }
      try {
        wait(200); // nothing notifies us of a container's change of state
      } catch (InterruptedException e) {
        Thread.currentThread().interrupt();
        throw new ResourceHandlerException(e);
      }
    }
    held.put(container.getContainerId(), wanted);
  }

  synchronized void release(ContainerId id) {
    held.remove(id);
    notifyAll();
  }

  private String obstacle(Map<DevicePool, Long> wanted) {
    unrecovered().values().removeIf(container -> container.getContainerState() == ContainerState.DONE);
    for (DevicePool pool : pools) {
      long count = wanted.get(pool);
      long free = Math.max(0, pool.devices.size() - held.values().stream().mapToLong(counts -> counts.get(pool)).sum());
      if (count > 0 && !unrecovered.isEmpty()) {
        return pool.resource + ": the NodeManager is still recovering its containers";
      }
      if (count > free && count <= pool.devices.size()) { // the plugin refuses a larger count at once
        return pool.resource + ": " + count + " requested, and other containers leave only " + free + " free on this node";
      }
    }
    return null;
  }

  /** The first call comes before any launch, so a container that has devices then is from before the restart. */
  private Map<ContainerId, Container> unrecovered() {
    if (unrecovered == null) {
      unrecovered = new HashMap<>(context.getContainers());
      unrecovered.values().removeIf(container -> recordedDevices(container).isEmpty());
    }
    return unrecovered;
  }

  /**
   * Has each plugin mark a recovered container's devices as used. A plugin rejects a record that another plugin wrote,
   * and then takes the devices for free, so the record is first translated. If GPU minor 2 was allocated by the stock
   * plugin and ours now runs, GpuDevice(minor 2) is replaced by our Device(id 2). A device that cannot be translated may
   * be any of the pool's, so the container then counts as holding them all.
   */
  synchronized void recover(ContainerId id) {
    unrecovered().remove(id);
    Container container = context.getContainers().get(id);
    Map<Serializable, String> recorded = recordedDevices(container);
    Map<DevicePool, Long> counts = new HashMap<>();
    for (DevicePool pool : pools) {
      try {
        counts.put(pool, recoverIn(pool, container, recorded));
      } catch (IOException | ResourceHandlerException e) {
        LOG.error("no {} will be allocated until {} ends, since its devices cannot be recovered", pool.resource, id, e);
        counts.put(pool, (long) pool.devices.size());
      }
    }
    held.put(id, counts);
    notifyAll();
  }

  private long recoverIn(DevicePool pool, Container container, Map<Serializable, String> recorded)
      throws IOException, ResourceHandlerException {
    Set<Serializable> translated = new LinkedHashSet<>();
    for (Serializable device : recorded.keySet()) {
      if (pools.stream().allMatch(any -> any.find(device).isEmpty()) && pool.mayContain(recorded.get(device), device)) {
        throw new ResourceHandlerException(recorded.get(device) + " " + device + " matches none of " + pool);
      }
      translated.addAll(pool.find(device));
    }
    if (!translated.equals(new LinkedHashSet<>(pool.assignedTo(container)))) {
      context.getNMStateStore().storeAssignedResources(container, pool.resource, new ArrayList<>(translated));
    }
    pool.handler.reacquireContainer(container.getContainerId());
    return translated.size();
  }

  /** Returns the devices in the NodeManager's record of a container, each with its resource name. */
  private Map<Serializable, String> recordedDevices(Container container) {
    ResourceMappings mappings = container.getResourceMappings();
    Map<Serializable, String> devices = new HashMap<>();
    try {
      for (Object resource : ((Map<?, ?>) mappingsByResource.get(mappings)).keySet()) {
        mappings.getAssignedResources((String) resource).stream().filter(DevicePool::isDevice)
            .forEach(device -> devices.put(device, (String) resource));
      }
    } catch (IllegalAccessException e) {
      throw new IllegalStateException(e); // the constructor made it accessible
    }
    return devices;
  }
}
