package doctor

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"accelgate/devices"
	"accelgate/internal/hadoop/hadoopconf"
)

func typeKey(resource, attribute string) string {
	return hadoopconf.KeyResourceTypes + "." + resource + "." + attribute
}

// A ceiling is a node's amount or a maximum. YARN converts it to a request's unit to compare them.
type ceiling struct {
	amount
	view view
	key  string
	what string
	// bare is set where the value may carry no unit.
	bare bool
}

// checkUnits follows each resource's amounts through the conversions that YARN makes.
func (c *cluster) checkUnits() []Finding {
	resources := slices.Concat(c.types, c.inCluster)
	slices.Sort(resources)
	var findings []Finding
	for _, resource := range slices.Compact(resources) {
		unit := c.daemon.get(typeKey(resource, "units")).Value
		if wrong := c.checkDeclaredUnit(resource, unit); wrong != nil {
			findings = append(findings, wrong...)
			continue
		}
		node, nodeFindings := c.nodeAmount(resource, unit)
		maximum, maximumFindings := c.maximum(resource, unit)
		findings = slices.Concat(findings, nodeFindings, maximumFindings)
		for _, request := range c.requests {
			if request.resource == resource {
				findings = append(findings, c.checkRequest(request, unit, slices.Concat(node, maximum))...)
			}
		}
	}
	return findings
}

func (c *cluster) checkDeclaredUnit(resource, unit string) []Finding {
	var fixed, message string
	switch {
	case unit != "" && isDevice(resource):
		message = fmt.Sprintf("%s is counted in whole devices, and YARN does not start with its unit set to %.20q", resource, unit)
	case unitSize(unit) == nil:
		message = fmt.Sprintf("%.80q has the unknown unit %.20q; YARN knows %s", resource, unit, knownUnits)
		if trimmed := strings.TrimSpace(unit); unitSize(trimmed) != nil {
			fixed = trimmed
		}
	default:
		return nil
	}
	return []Finding{c.daemon.wrong("yarn.units", message, typeKey(resource, "units"), fixed)}
}

func (c *cluster) nodeAmount(resource, unit string) ([]ceiling, []Finding) {
	key := hadoopconf.KeyResourceTypePrefix + resource
	// The NodeManager neither trims this value nor replaces its ${…}.
	property, set := c.node.Raw(key)
	if !set {
		return nil, nil
	}
	fixed := amount{1, unit}
	written, err := parseAmount(property.Value)
	if tidy, tidyErr := parseAmount(strings.ReplaceAll(c.node.get(key).Trimmed(), " ", "")); tidyErr == nil {
		fixed = tidy
	}
	if strings.ContainsAny(property.Value, " $") {
		err = errors.New("holds a space or a ${…}, and the NodeManager takes this value as it stands")
	}
	if err == nil {
		converted, exact, overflow := written.in(unit)
		switch {
		case overflow != nil:
			err, fixed = fmt.Errorf("%w when converted to %s, the declared unit", overflow, unitName(unit)), largest(written.unit, unit)
		case !exact && isDevice(resource):
			err, fixed = errors.New("is a fraction of a device"), amount{max(converted.value, 1), unit}
		default:
			return []ceiling{{converted, c.node, key, "the node's amount", false}}, nil
		}
	}
	if isDevice(resource) && errors.Is(err, errOverflow) {
		fixed = c.deviceCount(resource)
	}
	message := fmt.Sprintf("the node's amount of %.80s, %.40q, %v", resource, property.Value, err)
	return nil, []Finding{c.node.wrong("yarn.units", message, key, fixed.String())}
}

// deviceCount is the number of this host's devices that YARN schedules, or 1 if it has none.
func (c *cluster) deviceCount(resource string) amount {
	_, scheduled := c.scheduled(devices.Kind(kindOf(resource)))
	return amount{int64(max(len(scheduled), 1)), ""}
}

func (c *cluster) maximum(resource, unit string) (ceilings []ceiling, findings []Finding) {
	for _, bound := range []struct {
		name      string
		usual     int64
		isMaximum bool
	}{{"minimum", 0, false}, {"maximum", math.MaxInt64, true}} {
		key := typeKey(resource, bound.name+"-allocation")
		property := c.daemon.get(key)
		if property.Valueless {
			continue
		}
		value, err := parseLong(property.Trimmed())
		if err == nil {
			if bound.isMaximum {
				ceilings = append(ceilings, ceiling{amount{value, unit}, c.daemon, key, "the maximum", true})
			}
			continue
		}
		cause := "is not a bare whole number"
		if errors.Is(err, strconv.ErrRange) {
			cause = errOverflow.Error()
		}
		if written, err := parseAmount(property.Trimmed()); err == nil {
			if converted, _, err := written.in(unit); err == nil {
				bound.usual = converted.value
			}
		}
		message := fmt.Sprintf("the %s of %.80s, %.40q, %s, so YARN does not start", bound.name, resource, property.Trimmed(), cause)
		findings = append(findings, c.daemon.wrong("yarn.units", message, key, strconv.FormatInt(bound.usual, 10)))
	}
	return ceilings, findings
}

// parseLong is Hadoop's getLong: decimal, or hex after 0x.
func parseLong(text string) (int64, error) {
	if digits, isHex := strings.CutPrefix(strings.ToLower(text), "0x"); isHex {
		return strconv.ParseInt(digits, 16, 64)
	}
	return strconv.ParseInt(text, 10, 64)
}

func (c *cluster) checkRequest(request jobRequest, unit string, ceilings []ceiling) []Finding {
	wrong := func(cause string, fixed amount) []Finding {
		message := fmt.Sprintf("the job's request for %.80s, %.40q, %s", request.resource, request.text, cause)
		return []Finding{c.job.wrong("yarn.units", message, request.key, request.rewrite(fixed))}
	}
	asked, err := request.amount()
	if errors.Is(err, errFraction) {
		return wrong("has a decimal point, and YARN hands out whole numbers only", amount{1, ""})
	}
	if err != nil {
		return wrong(err.Error(), amount{1, ""})
	}
	if asked.unit == "" {
		asked.unit = unit
	}
	declared, exact, err := asked.in(unit)
	if err != nil {
		return wrong(fmt.Sprintf("%v when converted to %s, the declared unit", err, unitName(unit)), amount{1, ""})
	}
	if !exact && isDevice(request.resource) {
		return wrong("is a fraction of a device, and YARN rounds it down", amount{declared.value + 1, ""})
	}
	var findings []Finding
	for _, ceiling := range ceilings {
		if _, _, err := ceiling.in(asked.unit); err != nil {
			findings = append(findings, c.overflows(ceiling, request, asked))
		} else if ceiling.bare && declared.value > ceiling.value {
			message := fmt.Sprintf("%s asks for %s of %.80s, above the maximum of %s, so the job is refused",
				request.key, asked, request.resource, ceiling.amount)
			findings = append(findings, c.daemon.wrong("yarn.maximum", message, ceiling.key, strconv.FormatInt(declared.value, 10)))
		}
	}
	kind := devices.Kind(kindOf(request.resource))
	most := c.deviceCount(request.resource)
	if len(findings) == 0 && c.wants(kind) && len(c.numbered(kind)) > 0 && declared.value > most.value {
		cause := fmt.Sprintf("is more than this node's %s; unless another node has that many, the ResourceManager refuses the job",
			most)
		finding := wrong(cause, most)[0].as(Warning)
		finding.ID = "yarn.maximum"
		return []Finding{finding}
	}
	return findings
}

func (c *cluster) overflows(limit ceiling, request jobRequest, asked amount) Finding {
	most := largest(limit.unit, asked.unit)
	message := fmt.Sprintf("%s of %.80s, %s, overflows 64 bits when converted to %s to meet %s=%s, "+
		"which can hang the job; give the real amount, %s at most",
		limit.what, request.resource, limit.amount, unitName(asked.unit), request.key, asked, most)
	if limit.bare {
		most.unit = ""
	} else if isDevice(request.resource) {
		most = c.deviceCount(request.resource)
	}
	return limit.view.wrong("yarn.units", message, limit.key, most.String())
}
