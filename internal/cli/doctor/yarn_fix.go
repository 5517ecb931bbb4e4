package doctor

import (
	"fmt"
	"html"
	"path/filepath"
	"strings"

	"accelgate/internal/hadoop/hadoopconf"
)

// wrong reports a property that should hold another value.
func (v view) wrong(id, message, name, value string) Finding {
	home := v.home
	if strings.HasPrefix(name, hadoopconf.KeyResourceTypes) {
		home = hadoopconf.ResourceTypes
	}
	place, set := v.Raw(name)
	if final, locked := v.Final(name); locked && !set {
		place, set = final, true
	}
	finding := Finding{ID: id, Severity: Error, Message: message + v.whyNot(name), File: place.File, Line: place.Line}
	element := propertyXML(name, value)
	switch {
	case set && place.File == "":
		finding.Fix = "give the job:\n-D " + shellWord(name+"="+value)
	case set:
		finding.Fix = replacement(place, element)
	case v.directory.hasFile(home):
		finding.File = v.directory.path(home)
		finding.Fix = fmt.Sprintf("in %s, add above </configuration>:\n%s", finding.File, element)
	default:
		finding.File = v.directory.path(home)
		finding.Fix = fmt.Sprintf("create %s:\n<configuration>\n  %s\n</configuration>",
			finding.File, strings.ReplaceAll(element, "\n", "\n  "))
	}
	return finding
}

func replacement(old hadoopconf.Property, element string) string {
	return fmt.Sprintf("in %s, replace the property at line %d with:\n%s", old.File, old.Line, element)
}

func propertyXML(name, value string) string {
	return fmt.Sprintf("<property>\n  <name>%s</name>\n  <value>%s</value>\n</property>",
		html.EscapeString(name), html.EscapeString(value))
}

// whyNot explains why a value that the operator did write is not in force.
func (v view) whyNot(name string) string {
	inForce, set := v.Raw(name)
	if expanded := v.get(name); strings.Contains(expanded.Value, "${") {
		return fmt.Sprintf("; %.80q holds a ${…} that neither these files nor this environment set", expanded.Value)
	}
	for _, other := range v.directory.written {
		if other.Name != name || other.Valueless || other.Trimmed() == inForce.Trimmed() {
			continue
		}
		reason := "that file is not read for it"
		final, locked := v.Final(name)
		switch {
		case other.File == "":
			reason = "a job cannot set it"
		case locked:
			reason = where(final) + " is final"
		case set:
			reason = where(inForce) + " takes its place"
		}
		return fmt.Sprintf("; %s says %.80q, but %s", where(other), other.Trimmed(), reason)
	}
	return ""
}

func where(property hadoopconf.Property) string {
	if property.File == "" {
		return "-D"
	}
	return fmt.Sprintf("%s:%d", filepath.Base(property.File), property.Line)
}
