/* Loads each library by name and prints "NAME: VERSION", or "NAME: absent". */
#include <dlfcn.h>
#include <stdio.h>

int main(int argc, char **argv)
{
	for (int i = 1; i < argc; i++) {
		void *library = dlopen(argv[i], RTLD_NOW);
		if (!library) {
			printf("%s: absent\n", argv[i]);
			fprintf(stderr, "%s\n", dlerror());
			continue;
		}
		const char *(*version)(void) = dlsym(library, "fake_version");
		printf("%s: %s\n", argv[i], version ? version() : "not a fake");
	}
	return 0;
}
