package doctor

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"accelgate/internal/hadoop/hadoopconf"
)

// A jobRequest is a setting by which a job asks for a resource.
type jobRequest struct {
	key      string
	resource string
	text     string
	// before and after surround text where one value holds several requests.
	before, after string
}

func mapReducePrefixes() []string {
	return []string{"mapreduce.map.resource.", "mapreduce.reduce.resource.", "yarn.app.mapreduce.am.resource."}
}

// readRequests finds the requests of MapReduce, Spark and the distributed shell.
// Spark's amount for a task is left out: it only shares out what the executor has.
func readRequests(job view) []jobRequest {
	spark := regexp.MustCompile(`^spark\.(?:yarn\.(?:am|driver|executor)\.resource\.(.+)|` +
		`(?:driver|executor)\.resource\.(gpu|fpga))\.amount$`)
	var requests []jobRequest
	for _, key := range job.Names() {
		if key == "container_resources" || key == "master_resources" {
			requests = append(requests, listedRequests(key, job.get(key).Trimmed())...)
		}
		if parts := spark.FindStringSubmatch(key); parts != nil {
			resource := parts[1]
			if resource == "" {
				resource = "yarn.io/" + parts[2]
			}
			requests = append(requests, jobRequest{key: key, resource: resource, text: job.get(key).Trimmed()})
		}
		for _, prefix := range mapReducePrefixes() {
			if resource, found := strings.CutPrefix(key, prefix); found {
				requests = append(requests, jobRequest{key: key, resource: resource, text: job.get(key).Value})
			}
		}
	}
	return requests
}

// listedRequests reads the distributed shell's "memory-mb=128,yarn.io/gpu=1".
func listedRequests(key, list string) []jobRequest {
	var requests []jobRequest
	for _, at := range regexp.MustCompile(`([^\s,=\[]+)=([^,\]]*)`).FindAllStringSubmatchIndex(list, -1) {
		requests = append(requests, jobRequest{
			key: key, resource: list[at[2]:at[3]], text: strings.TrimSpace(list[at[4]:at[5]]),
			before: list[:at[4]], after: list[at[5]:],
		})
	}
	return requests
}

func (r jobRequest) amount() (amount, error) {
	if strings.HasPrefix(r.key, "spark.") {
		return parseAmount(strings.NewReplacer("g", "G", "t", "T", "p", "P").Replace(r.text))
	}
	return parseAmount(r.text)
}

func (r jobRequest) rewrite(fixed amount) string { return r.before + fixed.String() + r.after }

// asksFor counts a malformed request too: it has a finding of its own.
func (c *cluster) asksFor(resource string) bool {
	return slices.ContainsFunc(c.requests, func(request jobRequest) bool {
		asked, err := request.amount()
		return request.resource == resource && (err != nil || asked.value > 0)
	})
}

func (c *cluster) checkJobRequest() []Finding {
	var findings []Finding
	for _, device := range c.offers() {
		if !isDevice(device) || c.asksFor(device) {
			continue
		}
		findings = append(findings, Finding{
			ID: "yarn.job-request", Severity: Warning, File: c.path(hadoopconf.MapredSite),
			Message: fmt.Sprintf("nothing here makes jobs ask for %s, and YARN gives none unasked", device),
			Fix: fmt.Sprintf("have each job ask (give doctor the same setting with -D to check it):\n"+
				"MapReduce:          -Dmapreduce.framework.name=yarn -Dmapreduce.map.resource.%[1]s=1\n"+
				"Spark:              --conf spark.executor.resource.%[2]s.amount=1 --conf spark.task.resource.%[2]s.amount=1\n"+
				"distributed shell:  -container_resources memory-mb=1024,vcores=1,%[1]s=1", device, kindOf(device)),
		})
	}
	return findings
}

// checkFramework finds a MapReduce job that asks for a device but would not run on YARN.
func (c *cluster) checkFramework() []Finding {
	asks := slices.ContainsFunc(c.requests, func(request jobRequest) bool {
		asked, _ := request.amount()
		return asked.value > 0 && slices.Contains(c.inCluster, request.resource) &&
			slices.Contains(mapReducePrefixes(), strings.TrimSuffix(request.key, request.resource))
	})
	framework := c.job.get(hadoopconf.KeyFramework)
	if !asks || (!framework.Valueless && framework.Value != "local") {
		return nil
	}
	finding := c.job.wrong("yarn.framework", "MapReduce's framework is local, "+
		"so the job runs inside its client and YARN gives it no device",
		hadoopconf.KeyFramework, "yarn")
	if framework.Valueless { // the host that submits the job may have a mapred-site.xml of its own
		finding.Severity = Warning
	}
	return []Finding{finding}
}
