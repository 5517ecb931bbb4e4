/* A fake NVML with only the functions of an old driver. It has a card at bus
 * 0x10 + i for each i below CARDS; card LOST gives no handle. INIT is nvmlInit's body. */
struct pci { char legacy[16]; unsigned domain, bus, device, id, subsystem; char text[32]; };

static int copy(char *to, const char *from)
{
	while ((*to++ = *from++))
		;
	return 0;
}

int nvmlInit_v2(void) { INIT; }
int nvmlShutdown(void) { return 0; }
const char *nvmlErrorString(int status) { return "Driver Not Loaded"; }
int nvmlSystemGetCudaDriverVersion(int *version) { *version = 12090; return 0; }
int nvmlDeviceGetCount_v2(unsigned *count) { *count = CARDS; return 0; }
int nvmlDeviceGetHandleByIndex_v2(unsigned index, long *card) { *card = index; return index == LOST ? 15 : 0; }
int nvmlDeviceGetName(long card, char *name, unsigned size) { return copy(name, "Named by NVML"); }
int nvmlDeviceGetMinorNumber(long card, unsigned *minor) { *minor = card; return 0; }
int nvmlDeviceGetMemoryInfo(long card, unsigned long long *total) { *total = 24ULL << 30; return 0; }

int nvmlDeviceGetPciInfo_v3(long card, struct pci *pci)
{
	copy(pci->text, "00000000:10:00.0");
	pci->text[10] += card;
	return 0;
}

/* With VERSION, it also tells that, and the ids that package machine gives its GPUs. */
#ifdef VERSION
int nvmlSystemGetDriverVersion(char *version, unsigned size) { return copy(version, VERSION); }

int nvmlDeviceGetUUID(long card, char *id, unsigned size)
{
	copy(id, "GPU-5ad1e000-0000-4000-8000-000000000000");
	id[39] += card;
	return 0;
}

int nvmlDeviceGetHandleByUUID(const char *id, long *card) { *card = id[39] - '0'; return 0; }
int nvmlDeviceIsMigDeviceHandle(long card, unsigned *is) { *is = 0; return 0; }
#else
int nvmlDeviceGetUUID(long card, char *id, unsigned size) { return 3; /* not supported */ }
#endif

/* With LIMITS, the path of a file, it is a driver that can limit memory. It appends each call to that file. */
#ifdef LIMITS
struct limits { const char *cgroup; unsigned long long soft, hard; };
int open(const char *path, int flags, ...), dprintf(int fd, const char *format, ...), access(const char *path, int mode);

int nvmlDeviceSetMemoryLimits_v1(long card, struct limits *limits)
{
	if (access(limits->cgroup, 0))
		return 17; /* the operating system's error */
	if (limits->soft > 24ULL << 30)
		return 2; /* an invalid argument */
	dprintf(open(LIMITS, 02101 /* O_WRONLY | O_CREAT | O_APPEND */, 0644), "%ld %llu %llu %s\n", card, limits->soft, limits->hard, limits->cgroup);
	return 0;
}

int nvmlDeviceGetUtilizationRates(long card, unsigned *percent) { *percent = 40 * card; return 0; }
#endif
