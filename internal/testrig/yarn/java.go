package yarn

import (
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"accelgate/internal/testrig"
)

const (
	jarCache = testrig.Cache + "/hadoop"
	// Hadoop's Guice needs this on Java 17.
	addOpens = "--add-opens=java.base/java.lang=ALL-UNNAMED"
)

// Jars is the class path of what scripts/test-deps.d fetched under a name: a version of Hadoop, "shell" or "spark".
func Jars(name string) string { return filepath.Join(jarCache, name, "*") }

// javaFlags trade peak speed for a cheap start.
func javaFlags() []string {
	return []string{
		"-Xmx256m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData",
		"-XX:+UnlockDiagnosticVMOptions", "-XX:-BytecodeVerificationRemote",
	}
}

// javaHome is Debian's Java 17, which every tested Hadoop and Spark runs on.
func javaHome(t testing.TB) string {
	t.Helper()
	homes, err := filepath.Glob("/usr/lib/jvm/java-17-openjdk-*")
	if err != nil || len(homes) == 0 {
		t.Fatal("Java 17 is not installed; run sudo make test-deps")
	}
	return homes[0]
}

// Command prepares a program to run as one of the accounts, in its home, with Hadoop's environment variables.
func (c *Cluster) Command(t testing.TB, account, program string, args ...string) *exec.Cmd {
	t.Helper()
	command := exec.Command(program, args...)
	command.Dir = filepath.Join(c.Dir, "home", account)
	command.Env = []string{
		"PATH=/usr/local/bin:/usr/bin:/bin", "LANG=C.UTF-8", "HOME=" + command.Dir,
		"JAVA_HOME=" + javaHome(t), "HADOOP_CONF_DIR=" + ConfDir,
		"JDK_JAVA_OPTIONS=" + strings.Join(append(javaFlags(), addOpens), " "),
	}
	id := uint32(ID(account))
	command.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: id, Gid: id}}
	return command
}

// Java is Command for a JVM with ConfDir on its class path; args are its flags, class and arguments.
func (c *Cluster) Java(t testing.TB, account, classPath string, args ...string) *exec.Cmd {
	t.Helper()
	flags := []string{"-cp", ConfDir + ":" + classPath, "-Djava.io.tmpdir=" + filepath.Join(c.Dir, "home", account)}
	return c.Command(t, account, javaHome(t)+"/bin/java", append(flags, args...)...)
}

// Compile builds one class against Jars(jars), once per machine, and returns its jar.
func Compile(t testing.TB, jars, class, source string) string {
	t.Helper()
	jar := fmt.Sprintf("%s/%s-%s-%.8x.jar", jarCache, class, jars, sha256.Sum256([]byte(source)))
	if _, err := os.Stat(jar); err == nil {
		return jar
	}
	if _, err := os.Stat(filepath.Dir(Jars(jars))); err != nil {
		t.Fatalf("%v; run sudo scripts/test-deps.d/30-hadoop.sh %s", err, jars)
	}
	work, tools := testrig.Dir(t), javaHome(t)+"/bin/"
	testrig.WriteFile(t, work+"/"+class+".java", source, 0o644)
	testrig.Run(t, tools+"javac", "-J-XX:TieredStopAtLevel=1", "-proc:none", "-cp", Jars(jars),
		"-d", work+"/classes", work+"/"+class+".java").Must(t)
	testrig.Run(t, tools+"jar", "--create", "--file", work+"/built.jar", "-C", work+"/classes", ".").Must(t)
	testrig.Check(t, os.Chmod(work+"/built.jar", 0o644))
	testrig.Check(t, os.Rename(work+"/built.jar", jar))
	return jar
}

// daemon is a JVM that logs to a file.
type daemon struct {
	*testrig.Process
	class, log string
}

func (c *Cluster) startDaemon(t testing.TB, class, extraClassPath string) *daemon {
	t.Helper()
	classPath := strings.TrimSuffix(Jars(c.Version)+":"+extraClassPath, ":")
	return c.launch(t, class, c.Java(t, Daemons, classPath, "org.apache.hadoop.yarn.server."+class))
}

// launch moves the JVM into the cluster's cgroup, so that all it starts ends with the test.
func (c *Cluster) launch(t testing.TB, class string, command *exec.Cmd) *daemon {
	t.Helper()
	log, err := os.CreateTemp(c.Dir, class+".*.log")
	testrig.Check(t, err)
	defer log.Close()
	command.Stderr = log
	d := &daemon{Process: testrig.Start(c.owner, command), class: class, log: log.Name()}

	hierarchy := "/sys/fs/cgroup/devices"
	if testrig.CurrentMode() == testrig.V2 {
		hierarchy = "/sys/fs/cgroup"
	}
	cgroup := hierarchy + c.cgroup + "/daemons"
	testrig.Check(t, os.MkdirAll(cgroup, 0o755))
	testrig.Check(t, os.WriteFile(cgroup+"/cgroup.procs", fmt.Append(nil, d.Pid()), 0))
	return d
}
