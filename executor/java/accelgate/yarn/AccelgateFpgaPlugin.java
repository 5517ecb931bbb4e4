package accelgate.yarn;

/** Schedules accelgate's FPGAs. Name it in yarn.nodemanager.pluggable-device-framework.device-classes. */
public final class AccelgateFpgaPlugin extends InventoryPlugin {
  public AccelgateFpgaPlugin() {
    super("fpga");
  }
}
