<?xml version="1.0" ?>
<!DOCTYPE nvidia_smi_log SYSTEM "nvsmi_device_v12.dtd">
<nvidia_smi_log>
	<driver_version>550.54.15</driver_version>
	<cuda_version>Not Found</cuda_version>
	<attached_gpus>3</attached_gpus>
	<gpu id="00010000:01:00.0">
		<product_name>NVIDIA L4</product_name>
		<mig_devices>None</mig_devices>
		<uuid>GPU-00000000-0000-4000-8000-00000000000c</uuid>
		<minor_number>N/A</minor_number>
		<fb_memory_usage><total>N/A</total></fb_memory_usage>
	</gpu>
	<gpu id="00000000:CA:00.0">
		<product_name>NVIDIA A30</product_name>
		<mig_devices>
			<mig_device>
				<index>0</index>
				<gpu_instance_id>1</gpu_instance_id>
				<compute_instance_id>0</compute_instance_id>
				<fb_memory_usage><total>12032 MiB</total></fb_memory_usage>
			</mig_device>
		</mig_devices>
		<uuid>GPU-00000000-0000-4000-8000-00000000000b</uuid>
		<minor_number>0</minor_number>
		<pci><pci_bus_id>00000000:CA:00.0</pci_bus_id></pci>
		<fb_memory_usage><total>24576 MiB</total></fb_memory_usage>
	</gpu>
	<gpu id="F000:01:00.0">
		<product_name>Tesla T4</product_name>
		<uuid>GPU-00000000-0000-4000-8000-00000000000a</uuid>
		<minor_number>2</minor_number>
		<fb_memory_usage><total>15360 MiB</total></fb_memory_usage>
	</gpu>
</nvidia_smi_log>
