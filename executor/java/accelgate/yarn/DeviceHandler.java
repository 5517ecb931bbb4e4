package accelgate.yarn;

import java.io.File;
import java.io.IOException;
import java.lang.reflect.InvocationHandler;
import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Proxy;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;

import org.apache.hadoop.yarn.api.records.ContainerId;
import org.apache.hadoop.yarn.server.nodemanager.Context;
import org.apache.hadoop.yarn.server.nodemanager.containermanager.container.Container;
import org.apache.hadoop.yarn.server.nodemanager.containermanager.container.ContainerDiagnosticsUpdateEvent;
import org.apache.hadoop.yarn.server.nodemanager.containermanager.linux.privileged.PrivilegedOperation;
import org.apache.hadoop.yarn.server.nodemanager.containermanager.linux.privileged.PrivilegedOperationExecutor;
import org.apache.hadoop.yarn.server.nodemanager.containermanager.linux.resources.CGroupsHandler;
import org.apache.hadoop.yarn.server.nodemanager.containermanager.linux.resources.ResourceHandler;
import org.apache.hadoop.yarn.server.nodemanager.containermanager.linux.resources.ResourceHandlerChain;
import org.apache.hadoop.yarn.server.nodemanager.containermanager.linux.resources.ResourceHandlerException;
import org.apache.hadoop.yarn.server.nodemanager.containermanager.resourceplugin.ResourcePlugin;

/** Runs the handlers of all resource plugins as one, and keeps them from failing a launch that YARN has room for. */
final class DeviceHandler extends ResourceHandlerChain {
  private final Context context;
  private final Map<String, ResourcePlugin> plugins;
  private final List<ResourceHandler> handlers;
  private final List<DevicePool> pools = new ArrayList<>();
  private final Reservations reservations;

  DeviceHandler(Context context, Map<String, ResourcePlugin> plugins) throws ReflectiveOperationException {
    this(context, plugins, new ArrayList<>());
  }

  private DeviceHandler(Context context, Map<String, ResourcePlugin> plugins, List<ResourceHandler> handlers)
      throws ReflectiveOperationException {
    super(handlers);
    this.context = context;
    this.plugins = plugins;
    this.handlers = handlers;
    this.reservations = new Reservations(context, pools);
  }

  /** Returns a plugin whose handler is this one. The NodeManager calls no other method of it. */
  ResourcePlugin asPlugin() {
    return proxy(ResourcePlugin.class, (self, method, args) -> {
      if (!method.getName().equals("createResourceHandler")) {
        return method.invoke(this, args); // toString, for a debug message
      }
      CGroupsHandler cgroups = tolerant((CGroupsHandler) args[1]);
      for (ResourcePlugin plugin : plugins.values()) {
        handlers.add(plugin.createResourceHandler(context, cgroups, (PrivilegedOperationExecutor) args[2]));
      }
      return this;
    });
  }

  /**
   * Each plugin creates the container's cgroup, and before Hadoop 3.5 the second fails because it exists.
   * And Hadoop cannot delete a devices cgroup on v2, which would be left behind if no launch follows.
   */
  private static CGroupsHandler tolerant(CGroupsHandler cgroups) {
    return proxy(CGroupsHandler.class, (self, method, args) -> {
      boolean create = method.getName().equals("createCGroup");
      if (create || method.getName().equals("deleteCGroup")) {
        String path = cgroups.getPathForCGroup((CGroupsHandler.CGroupController) args[0], (String) args[1]);
        if (create ? new File(path).isDirectory() : new File(path).delete()) {
          return path;
        }
      }
      try {
        return method.invoke(cgroups, args);
      } catch (InvocationTargetException e) {
        throw e.getCause();
      }
    });
  }

  /** A proxy fits every version of an interface; CGroupsHandler gains methods in Hadoop 3.5. */
  private static <T> T proxy(Class<T> type, InvocationHandler handler) {
    return type.cast(Proxy.newProxyInstance(type.getClassLoader(), new Class<?>[] {type}, handler));
  }

  List<DevicePool> pools() {
    return pools;
  }

  /** Lists each plugin's devices, once the handlers are bootstrapped. */
  void findPools() throws ReflectiveOperationException, IOException {
    for (Map.Entry<String, ResourcePlugin> plugin : plugins.entrySet()) {
      DevicePool pool = new DevicePool(plugin.getKey(), plugin.getValue(), handlers.get(pools.size()));
      for (DevicePool other : pools) {
        if (pool.devices.stream().anyMatch(device -> !other.find(device).isEmpty())) {
          throw new IOException(pool + " and " + other + " have a device in common, which two containers would get; "
              + "turn one plugin off, or divide the devices with accelgate.yarn.gpu.devices or accelgate.yarn.fpga.devices");
        }
      }
      pools.add(pool);
    }
  }

  @Override
  public List<PrivilegedOperation> preStart(Container container) throws ResourceHandlerException {
    try {
      reservations.reserve(container);
      return super.preStart(container);
    } catch (ResourceHandlerException | RuntimeException e) {
      // The NodeManager would tell the user only that preStart failed, and never free what a plugin had allocated.
      container.handle(new ContainerDiagnosticsUpdateEvent(container.getContainerId(), e.getMessage() + "\n"));
      postComplete(container.getContainerId());
      throw e;
    }
  }

  @Override
  public List<PrivilegedOperation> reacquireContainer(ContainerId id) throws ResourceHandlerException {
    reservations.recover(id);
    return null;
  }

  @Override
  public List<PrivilegedOperation> postComplete(ContainerId id) throws ResourceHandlerException {
    try {
      return super.postComplete(id);
    } finally {
      reservations.release(id);
    }
  }
}
