package devices

import (
	"errors"
	"fmt"
	"math/big"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"accelgate/internal/text/suggest"
)

const (
	maxQualifierBytes = 256
	maxKeep           = 24 * time.Hour
	maxSize           = 1 << 50
)

// Qualifiers follow an item after a plus sign, as in gpu:2+model=a100+memory=40G.
// The first four narrow the devices that the item means. The rest say how they are held.
type Qualifiers struct {
	// Model is lower-case text that the device's model must contain.
	Model string
	// Vendor is the device's vendor, in lower case. Unlike Item.Vendor, it does not change how indices count.
	Vendor string
	// Memory is the least memory that the device must have, in bytes.
	Memory uint64
	// Among lists the indices to choose from, such as "1,4-7".
	Among string

	// Exclusive holds named devices as a count holds them.
	Exclusive bool
	// Share is the memory that the workload may use on each device, in bytes.
	Share uint64
	// Keep is how long the lease outlives its container.
	Keep time.Duration
	// Monitor opens the devices whoever holds them, and holds none.
	Monitor bool
}

func qualifierNames() []string {
	return []string{"model", "vendor", "memory", "among", "exclusive", "share", "keep", "monitor"}
}

// cutQualifiers splits an item at the plus sign that starts its qualifiers. An id may contain
// plus signs too, so after an id only a qualifier's name, or any name with a value, starts them.
func cutQualifiers(text string) (head, qualifiers string, found bool) {
	for at, char := range text {
		if char != '+' {
			continue
		}
		next, _, _ := strings.Cut(text[at+1:], "+")
		if strings.Contains(next, "=") || slices.Contains(qualifierNames(), strings.ToLower(strings.TrimSpace(next))) ||
			at == strings.IndexByte(text, '+') && endsInIndexOrAll(text[:at]) {
			return strings.TrimSpace(text[:at]), text[at+1:], true
		}
	}
	return text, "", false
}

func endsInIndexOrAll(head string) bool {
	if at := strings.IndexAny(head, "=:"); at >= 0 {
		head = head[at+1:]
	}
	head = strings.TrimSpace(head)
	return strings.EqualFold(head, "all") || isIndices(head)
}

// isIndices reports whether the text is an index or a range.
func isIndices(text string) bool {
	_, _, isRange := cutNumbers(text, "-")
	return isRange || isDigits(strings.TrimSpace(text))
}

// splitItems splits a request at its commas, except for those in a list such as among=1,3.
func splitItems(text string) (items []string) {
	start, end, inList := 0, -1, false
	for part := range strings.SplitSeq(text, ",") {
		first, _, _ := strings.Cut(part, "+")
		if inList = inList && isIndices(first); inList {
			items = items[:len(items)-1]
		} else {
			start = end + 1
		}
		end += len(part) + 1
		items = append(items, text[start:end])
		if at := strings.LastIndexByte(part, '+'); at >= 0 {
			name, _, hasValue := strings.Cut(part[at+1:], "=")
			inList = hasValue && strings.EqualFold(strings.TrimSpace(name), "among")
		}
	}
	return items
}

func (item *Item) parseQualifiers(text string) error {
	var seen []string
	for part := range strings.SplitSeq(text, "+") {
		name, value, hasValue := strings.Cut(strings.ToLower(part), "=")
		name, value = strings.TrimSpace(name), strings.TrimSpace(value)
		switch {
		case name == "":
			return errors.New("a qualifier is empty; remove the spare plus sign")
		case !slices.Contains(qualifierNames(), name):
			nearest, _ := suggest.Nearest(fmt.Sprintf("%.60s", name), qualifierNames())
			return fmt.Errorf("%.60q is not a qualifier; did you mean %s? They are %s", name, nearest, strings.Join(qualifierNames(), ", "))
		case slices.Contains(seen, name):
			return fmt.Errorf("+%s is given twice for one item; keep one", name)
		case len(value) > maxQualifierBytes:
			return fmt.Errorf("+%s has %d bytes, over the limit of %d; shorten it", name, len(value), maxQualifierBytes)
		case hasValue && (name == "exclusive" || name == "monitor"):
			return fmt.Errorf("+%s takes no value; write it alone, or leave it out", name)
		}
		if err := item.Qualifiers.set(name, value); err != nil {
			return fmt.Errorf("+%s: %w", name, err)
		}
		seen = append(seen, name)
	}
	return item.checkQualifiers()
}

func (q *Qualifiers) set(name, value string) (err error) {
	switch name {
	case "model":
		q.Model, err = parseText(value, "model=a100")
	case "vendor":
		q.Vendor, err = parseText(value, "vendor=nvidia")
	case "memory":
		q.Memory, err = parseSize(value)
	case "among":
		q.Among, err = parseAmong(value)
	case "exclusive":
		q.Exclusive = true
	case "share":
		q.Share, err = parseSize(value)
	case "keep":
		q.Keep, err = time.ParseDuration(strings.ReplaceAll(value, " ", ""))
		if err != nil || q.Keep <= 0 || q.Keep > maxKeep {
			return fmt.Errorf("%.60q is not a duration of up to 24h; write it with a unit, such as 90s or 5m", value)
		}
	case "monitor":
		q.Monitor = true
	}
	return err
}

func (item Item) checkQualifiers() error {
	switch q := item.Qualifiers; {
	case q.Among != "" && item.Count == 0 && !item.All:
		return fmt.Errorf("+among narrows a count; write %s:1+among=%s", item.Kind, q.Among)
	case q.Monitor && (item.Count > 0 || q.Exclusive || q.Share > 0 || q.Keep > 0):
		return fmt.Errorf("+monitor holds nothing, so it goes with no count, exclusive, share or keep; write %s=all+monitor", item.Kind)
	case q.Share > 0 && q.Exclusive:
		return errors.New("+share and +exclusive contradict each other; keep one")
	case q.Share > 0 && item.Kind != GPU:
		return fmt.Errorf("+share limits a GPU's memory, and no driver does that for an %s; leave it out", item.Kind)
	}
	return nil
}

func parseText(text, example string) (string, error) {
	if text == "" || strings.ContainsFunc(text, func(r rune) bool { return r == '=' || !unicode.IsPrint(r) }) {
		return "", fmt.Errorf("%.60q is not a name; write it as accelgate list shows it, such as %s", text, example)
	}
	return text, nil
}

func parseAmong(text string) (string, error) {
	var ranges []string
	for part := range strings.SplitSeq(text, ",") {
		if !isIndices(part) {
			return "", fmt.Errorf("%.60q is not an index or a range; write among=4-7 or among=1,3", part)
		}
		first, last, isRange := cutNumbers(part, "-")
		if !isRange {
			last = first
		}
		var indices Item
		if err := indices.parseRange(first, last); err != nil {
			return "", err
		}
		_, written, _ := strings.Cut(indices.String(), "=")
		ranges = append(ranges, written)
	}
	return strings.Join(ranges, ","), nil
}

type sizeUnit struct {
	name  string
	bytes uint64
}

// sizeUnits are in descending order.
func sizeUnits() []sizeUnit {
	return []sizeUnit{{"Ti", 1 << 40}, {"T", 1e12}, {"Gi", 1 << 30}, {"G", 1e9}, {"Mi", 1 << 20}, {"M", 1e6}, {"Ki", 1 << 10}, {"K", 1e3}}
}

// parseSize reads lower-case text such as 40g, 1.5gi or 512 mib. It refuses a bare number, whose unit would be a guess.
func parseSize(text string) (uint64, error) {
	suffix := strings.TrimLeft(text, "0123456789.")
	whole, fraction, hasPoint := strings.Cut(strings.TrimSuffix(text, suffix), ".")
	suffix = strings.TrimSpace(suffix)
	units := append(sizeUnits(), sizeUnit{"B", 1})
	at := slices.IndexFunc(units, func(unit sizeUnit) bool {
		return strings.EqualFold(suffix, unit.name) || unit.bytes > 1 && strings.EqualFold(suffix, unit.name+"b")
	})
	if at < 0 || !isDigits(whole) || hasPoint && !isDigits(fraction) {
		return 0, fmt.Errorf("%.60q is not a size; write it with a unit, such as 40G, 1.5Gi or 512Mi", text)
	}
	size, _ := new(big.Int).SetString(whole+fraction, 10)
	size.Mul(size, new(big.Int).SetUint64(units[at].bytes))
	for range fraction {
		size.Quo(size, big.NewInt(10))
	}
	if size.Sign() == 0 || size.Cmp(big.NewInt(maxSize)) > 0 {
		return 0, fmt.Errorf("%.60q is out of range; write a size above zero and up to %s", text, formatSize(maxSize))
	}
	return size.Uint64(), nil
}

// formatSize writes a size exactly, in the unit that makes it shortest.
func formatSize(size uint64) string {
	best := strconv.FormatUint(size, 10) + "B"
	for _, unit := range sizeUnits() {
		if text := strconv.FormatUint(size/unit.bytes, 10) + unit.name; size%unit.bytes == 0 && len(text) < len(best) {
			best = text
		}
	}
	return best
}

// String writes the qualifiers as they follow an item, or "" if there are none.
func (q Qualifiers) String() string {
	if q == (Qualifiers{}) {
		return ""
	}
	var text strings.Builder
	for _, qualifier := range []struct {
		set  bool
		text string
	}{
		{q.Model != "", "model=" + q.Model},
		{q.Vendor != "", "vendor=" + q.Vendor},
		{q.Memory > 0, "memory=" + formatSize(q.Memory)},
		{q.Among != "", "among=" + q.Among},
		{q.Exclusive, "exclusive"},
		{q.Share > 0, "share=" + formatSize(q.Share)},
		{q.Keep > 0, "keep=" + q.Keep.String()},
		{q.Monitor, "monitor"},
	} {
		if qualifier.set {
			text.WriteString("+" + qualifier.text)
		}
	}
	return text.String()
}

// Accepts reports whether the device has the model, vendor, memory and index that the qualifiers ask for.
// A device whose memory is unknown meets no size.
func (q Qualifiers) Accepts(d Device) bool {
	return (q.Model == "" || strings.Contains(strings.ToLower(d.Model), q.Model)) &&
		(q.Vendor == "" || strings.EqualFold(d.Vendor, q.Vendor)) &&
		d.MemoryBytes >= max(q.Memory, q.Share) &&
		(q.Among == "" || listsIndex(q.Among, d.Index))
}

func listsIndex(list string, index int) bool {
	for part := range strings.SplitSeq(list, ",") {
		from, to, isRange := strings.Cut(part, "-")
		first, _ := strconv.Atoi(from)
		last, _ := strconv.Atoi(to)
		if index == first || isRange && first < index && index <= last {
			return true
		}
	}
	return false
}

// Keep is how long the request's lease outlives its container: the longest that any item asks for.
func (r Request) Keep() (longest time.Duration) {
	for _, item := range r {
		longest = max(longest, item.Qualifiers.Keep)
	}
	return longest
}

// Share is the memory limit on each GPU of the request, in bytes, or 0 for no limit.
func (r Request) Share() (limit uint64) {
	for _, item := range r {
		limit = max(limit, item.Qualifiers.Share) // ParseRequest has checked that all GPUs have the same
	}
	return limit
}

// OnlyMonitors reports whether the request takes no lease, because every item has +monitor.
func (r Request) OnlyMonitors() bool {
	return !slices.ContainsFunc(r, func(item Item) bool { return !item.Qualifiers.Monitor })
}

// Monitors reports whether any item has +monitor.
func (r Request) Monitors() bool {
	return slices.ContainsFunc(r, func(item Item) bool { return item.Qualifiers.Monitor })
}
