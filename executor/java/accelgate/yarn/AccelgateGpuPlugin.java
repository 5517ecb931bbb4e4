package accelgate.yarn;

/** Schedules accelgate's GPUs. Name it in yarn.nodemanager.pluggable-device-framework.device-classes. */
public final class AccelgateGpuPlugin extends InventoryPlugin {
  public AccelgateGpuPlugin() {
    super("gpu");
  }
}
