package cli

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/urfave/cli/v2"

	"accelgate/internal/cli/doctor"
	"accelgate/internal/hadoop/hadoopconf"
)

func doctorCommand() *cli.Command {
	return &cli.Command{
		Name:  "doctor",
		Usage: "say why the devices are not being used, and how to fix it",
		Description: `Checks the host, its container engines and, if given its directory, Hadoop's
configuration. A copy of that directory can be checked anywhere, without root.
No setting is changed. The exit code is 1 if any finding is an error.

Examples:
  sudo accelgate doctor --probe
  accelgate doctor --hadoop-conf /etc/hadoop/conf
  accelgate doctor --hadoop-conf conf -D mapreduce.map.resource.yarn.io/gpu=1`,
		Flags: []cli.Flag{
			jsonFlag(),
			&cli.BoolFlag{
				Name: "probe", Usage: "start a sandbox, and prove that the kernel refuses it the devices", DisableDefaultText: true,
			},
			&cli.StringFlag{Name: "hadoop-conf", Usage: "check Hadoop's files in `DIR`, not in $HADOOP_CONF_DIR", TakesFile: true},
			&cli.StringSliceFlag{Name: "D", Usage: "add a job's setting, as `KEY=VALUE`", KeepSpace: true},
		},
		Action: func(c *cli.Context) error {
			hadoop, err := hadoopToCheck(c)
			if err != nil {
				return err
			}
			report := doctor.Checkup{ConfigPath: configPath(c), Hadoop: hadoop, Probe: c.Bool("probe")}.Run(c.Context)
			if c.Bool("json") {
				err = jsonTo(c).Encode(report)
			} else {
				err = report.Print(c.App.Writer)
			}
			if err == nil && report.Count(doctor.Error) > 0 {
				return cli.Exit("", 1)
			}
			return err
		},
	}
}

func hadoopToCheck(c *cli.Context) (hadoop doctor.Hadoop, err error) {
	for _, setting := range c.StringSlice("D") {
		name, value, isPair := strings.Cut(setting, "=")
		if name = strings.TrimSpace(name); !isPair || name == "" {
			return hadoop, usageError(c, fmt.Sprintf("-D %.100q is not KEY=VALUE", setting))
		}
		hadoop.Job = append(hadoop.Job, hadoopconf.Property{Name: name, Value: value, Valueless: value == ""})
	}
	dir := cmp.Or(c.String("hadoop-conf"), os.Getenv("HADOOP_CONF_DIR"))
	switch {
	case dir != "":
		hadoop.Dir, err = filepath.Abs(dir)
	case len(hadoop.Job) > 0:
		err = usageError(c, "-D needs Hadoop's directory too: give --hadoop-conf, or set HADOOP_CONF_DIR")
	}
	return hadoop, err
}
