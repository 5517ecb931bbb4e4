package hook

import "testing"

func TestOnlyTheCgroupThatTheSpecNamesIsTheContainers(t *testing.T) {
	const top = "/sys/fs/cgroup"
	for _, c := range []struct{ dir, path, want, unit string }{
		{"/docker/ID", "/docker/ID", "/docker/ID", ""},
		{"/user.slice/ID", "", "/user.slice/ID", ""},
		{"/user.slice/pod/ID", "pod/ID", "/user.slice/pod/ID", ""},
		{"/system.slice/docker-ID.scope", "system.slice:docker:ID", "/system.slice/docker-ID.scope", "docker-ID.scope"},
		{"/machine.slice/libpod-ID.scope/container", "machine.slice:libpod:ID", "/machine.slice/libpod-ID.scope", "libpod-ID.scope"},
		{"/containerd.service/pod.slice:cri:ID", "pod.slice:cri:ID", "/containerd.service/pod.slice:cri:ID", ""},
		{dir: "/docker/other", path: "/docker/ID"},
		{dir: "/docker/otherID", path: ""},
		{dir: "/docker", path: "/docker/ID"},
		{dir: "/system.slice", path: "system.slice:docker:ID"},
		{dir: "", path: "/"},
		{dir: "/docker", path: "/a/.."},
	} {
		own, named := matchSpecCgroup(top+c.dir, c.path, "ID")
		if named != (c.want != "") || named && (own.top != top+c.want || own.unit != c.unit) {
			t.Errorf("%+v gave %+v, %t", c, own, named)
		}
	}
}
