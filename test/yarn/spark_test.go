//go:build spark

package yarn_test

import (
	"os"
	"strings"
	"testing"

	"accelgate/internal/testrig"
	"accelgate/internal/testrig/yarn"
)

func TestSparkExecutorsSeeOneGPUEach(t *testing.T) {
	testrig.Isolated(t, testrig.V2, func(t *testing.T) {
		n := newNode(t, 2, 1)
		n.Version = "3.3.6"
		n.UseClass(t)
		jar := yarn.Compile(t, "spark", "ProbeJob", testrig.ReadFile(t, "../../testdata/programs/ProbeJob.java"))
		n.Set(t, yarn.Site, "yarn.application.classpath", yarn.ConfDir)
		n.Start(t)
		meeting := testrig.Dir(t)
		testrig.Check(t, os.Chmod(meeting, 0o777))

		args := []string{"-Xmx600m", "--add-opens=java.base/sun.nio.ch=ALL-UNNAMED", "org.apache.spark.deploy.SparkSubmit"}
		for _, setting := range []string{
			"spark.master=yarn", "spark.ui.enabled=false", "spark.driver.host=127.0.0.1",
			"spark.yarn.jars=local:" + yarn.Jars("spark"),
			"spark.executor.instances=2", "spark.executor.memory=512m",
			"spark.executor.resource.gpu.amount=1", "spark.task.resource.gpu.amount=1",
			"spark.executor.resource.gpu.discoveryScript=" + yarn.Shims + "/spark-gpus",
		} {
			args = append(args, "--conf", setting)
		}
		args = append(args, "--class", "ProbeJob", jar, meeting, n.probe(t)+"; echo container: $CONTAINER_ID")
		output := testrig.Finish(t, n.Java(t, yarn.Runner, yarn.Jars("spark"), args...)).Must(t)

		var opened []string
		for _, task := range strings.Split(output, "task\n")[1:] {
			equal(t, "the addresses that Spark gave a task", testrig.Verdicts(task)["addresses"], "0")
			opened = append(opened, n.checkOpened(t, testrig.Verdicts(task)["container"], task))
		}
		equal(t, "the two executors' devices", sorted(opened...), "gpu0 gpu1")
	})
}
