package accelgate.yarn;

import java.io.IOException;
import java.util.Collections;
import java.util.HashMap;
import java.util.Map;

import org.apache.hadoop.util.VersionUtil;
import org.apache.hadoop.yarn.api.records.ResourceInformation;
import org.apache.hadoop.yarn.server.nodemanager.Context;
import org.apache.hadoop.yarn.server.nodemanager.LinuxContainerExecutor;
import org.apache.hadoop.yarn.server.nodemanager.NodeManager.NMContext;
import org.apache.hadoop.yarn.server.nodemanager.containermanager.resourceplugin.ResourcePlugin;
import org.apache.hadoop.yarn.server.nodemanager.containermanager.resourceplugin.ResourcePluginManager;
import org.apache.hadoop.yarn.server.nodemanager.containermanager.resourceplugin.gpu.GpuResourcePlugin;
import org.apache.hadoop.yarn.server.nodemanager.containermanager.runtime.ContainerExecutionException;
import org.apache.hadoop.yarn.util.YarnVersionInfo;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * A LinuxContainerExecutor that tells accelgate's container-executor which devices YARN allocated to each container.
 * Name it in yarn.nodemanager.container-executor.class.
 */
public final class AccelgateContainerExecutor extends LinuxContainerExecutor {
  private static final Logger LOG = LoggerFactory.getLogger(AccelgateContainerExecutor.class);

  private final AllocationRuntime runtime;

  public AccelgateContainerExecutor() {
    this(new AllocationRuntime());
  }

  private AccelgateContainerExecutor(AllocationRuntime runtime) {
    super(runtime);
    this.runtime = runtime;
  }

  @Override
  public void init(Context context) throws IOException {
    String version = YarnVersionInfo.getVersion();
    if (VersionUtil.compareVersions(version, "3.3") < 0) {
      throw new IOException(unsupported(version));
    }
    if (!version.matches("3\\.[345]\\..*")) {
      LOG.warn("{}, if jobs fail to launch", unsupported(version));
    }
    try {
      install((NMContext) context);
    } catch (LinkageError | ReflectiveOperationException | ClassCastException e) {
      throw new IOException(unsupported(version), e);
    } catch (ContainerExecutionException e) {
      throw new IOException("Failed to initialize linux container runtime(s)!", e); // Hadoop's own message
    }
  }

  private static String unsupported(String version) {
    return "accelgate-yarn.jar supports Hadoop 3.3 to 3.5, and this is " + version
        + "; set yarn.nodemanager.container-executor.class to " + LinuxContainerExecutor.class.getName();
  }

  private void install(NMContext context) throws IOException, ReflectiveOperationException, ContainerExecutionException {
    ResourcePluginManager manager = context.getResourcePluginManager();
    Map<String, ResourcePlugin> plugins = new HashMap<>(manager.getNameToPlugins());
    DeviceHandler handler = new DeviceHandler(context, manager.getNameToPlugins());

    // super.init asks each listed plugin for its handler, so for that call it sees only ours, which wraps them all.
    if (!plugins.isEmpty()) {
      context.setResourcePluginManager(new PluginList(manager, Collections.singletonMap("accelgate", handler.asPlugin())));
    }
    super.init(context);
    handler.findPools();

    // The node's resource monitor casts the entry of this name to the stock plugin, and would stop the NodeManager.
    ResourcePlugin gpus = plugins.get(ResourceInformation.GPU_URI);
    if (gpus != null && !(gpus instanceof GpuResourcePlugin)) {
      plugins.put("accelgate-gpu", plugins.remove(ResourceInformation.GPU_URI));
    }
    context.setResourcePluginManager(new PluginList(manager, plugins));

    runtime.setPools(handler.pools());
    runtime.initialize(getConf(), context); // super.init initializes only a runtime of its own making
    LOG.info("accelgate passes each container's devices to the executor; YARN schedules {}", handler.pools());
  }
}
