package accelgate.yarn;

import java.util.Map;

import org.apache.hadoop.yarn.exceptions.YarnException;
import org.apache.hadoop.yarn.server.nodemanager.containermanager.resourceplugin.ResourcePlugin;
import org.apache.hadoop.yarn.server.nodemanager.containermanager.resourceplugin.ResourcePluginManager;

/** The NodeManager's plugin manager, with another list of plugins. */
final class PluginList extends ResourcePluginManager {
  private final ResourcePluginManager manager;
  private final Map<String, ResourcePlugin> plugins;

  PluginList(ResourcePluginManager manager, Map<String, ResourcePlugin> plugins) {
    this.manager = manager;
    this.plugins = plugins;
    setDeviceMappingManager(manager.getDeviceMappingManager());
  }

  @Override
  public Map<String, ResourcePlugin> getNameToPlugins() {
    return plugins;
  }

  @Override
  public void cleanup() throws YarnException {
    manager.cleanup();
  }
}
