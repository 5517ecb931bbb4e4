package devices

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

const (
	maxRequestBytes = 64 << 10
	// MaxIndex bounds indices and counts, far above what a host holds.
	MaxIndex = 4095
)

// Request is what a workload asks for. The empty request asks for nothing.
type Request []Item

// Item is one part of a request. Exactly one of All, Count, ID and the range
// from First to Last says which devices it means.
type Item struct {
	Kind Kind
	// Vendor, if set, keeps the item to one vendor's devices, and indices then
	// count among those alone, as that vendor's own tools count.
	Vendor string
	All    bool
	// Count asks for that many free devices, held exclusively.
	Count int
	// ID is a device's id, name or PCI address.
	ID          string
	First, Last int
	// Slice narrows a single index to one of its MIG instances.
	Slice *int
	// Qualifiers narrow the devices further, and say how they are held.
	Qualifiers Qualifiers
}

// ParseRequest reads text such as "gpu=0,2,fpga:1".
func ParseRequest(text string) (Request, error) {
	return parseItems(text, Item{})
}

// ParseVendorRequest reads a vendor's environment variable, such as NVIDIA_VISIBLE_DEVICES,
// whose items need no kind. An item that names one, such as gpu:2, means what it does in ParseRequest.
// As the vendors' tools do, it takes CDI names such as nvidia.com/gpu=0, and skips empty items.
func ParseVendorRequest(text, vendor string, kind Kind) (Request, error) {
	if len(text) <= maxRequestBytes {
		var items []string
		for item := range strings.SplitSeq(text, ",") {
			class, name, _ := strings.Cut(strings.TrimSpace(item), "=")
			if strings.HasSuffix("."+strings.ToLower(class), "."+vendor+".com/"+string(kind)) {
				item = name
			} else if own, isOurs := strings.CutPrefix(class, "accelgate/"); isOurs {
				item = own + "=" + name
			}
			if strings.TrimSpace(item) != "" {
				items = append(items, item)
			}
		}
		text = strings.Join(items, ",")
	}
	return parseItems(text, Item{Kind: kind, Vendor: vendor})
}

func parseItems(text string, scope Item) (Request, error) {
	if len(text) > maxRequestBytes {
		return nil, fmt.Errorf("the request has %d bytes, over the limit of %d; use ranges such as gpu=0-7",
			len(text), maxRequestBytes)
	}
	text = strings.TrimSpace(text)
	if text == "" || isNothing(text) {
		return nil, nil
	}
	var request Request
	for _, part := range splitItems(text) {
		head, qualifiers, qualified := cutQualifiers(strings.TrimSpace(part))
		item, nothing, err := parseItem(head, scope)
		switch {
		case qualified && (nothing || head == ""):
			err = errors.New("a qualifier must follow the devices that it is for, as in gpu:1+memory=40G")
		case qualified && err == nil:
			err = item.parseQualifiers(qualifiers)
		}
		if err != nil {
			return nil, fmt.Errorf("request %.200q: %w", text, err)
		}
		if !nothing {
			request = append(request, item)
		}
		scope.Kind, scope.Vendor = item.Kind, item.Vendor
		if item.Count > 0 {
			scope.Kind = "" // the 3 of "gpu:2,3" could be a count or an index
		}
	}
	return request, request.checkItemsAgree(text)
}

func isNothing(word string) bool {
	return strings.EqualFold(word, "none") || strings.EqualFold(word, "void")
}

func parseItem(text string, item Item) (parsed Item, nothing bool, err error) {
	if text == "" {
		return item, false, errors.New("an item is empty; remove the spare comma")
	}
	if at := strings.IndexAny(text, "=:"); at >= 0 {
		word, value := strings.TrimSpace(text[:at]), strings.TrimSpace(text[at+1:])
		kind := Kind(strings.ToLower(word))
		known := slices.Contains(Kinds(), kind)
		switch {
		case known && text[at] == ':':
			item = Item{Kind: kind}
			item.Count, err = parseCount(value, kind)
			return item, false, err
		case known && isNothing(value):
			return Item{Kind: kind}, true, nil
		case known:
			item, text = Item{Kind: kind}, value
		case item.Vendor != "":
		case text[at] == '=' || item.Kind == "" && !isDigits(word):
			return item, false, fmt.Errorf("%.60q is not a kind of device; use gpu or fpga", word)
		}
	}
	if item.Kind == "" {
		return item, false, fmt.Errorf("%.60q names no kind; write gpu=0, fpga=all, or gpu:2 for any two", text)
	}
	return item, false, item.parseSelector(text)
}

func parseCount(text string, kind Kind) (int, error) {
	count, err := strconv.Atoi(text)
	switch {
	case !isDigits(text) || count == 0:
		return 0, fmt.Errorf("%.60q is not a count: devices are whole and have no unit; write %s:1 or more, or none", text, kind)
	case err != nil || count > MaxIndex:
		return 0, fmt.Errorf("%.60q is more than any host holds: devices are whole and have no unit; ask for %d at most", text, MaxIndex)
	}
	return count, nil
}

func (item *Item) parseSelector(text string) (err error) {
	first, last, isRange := cutNumbers(text, "-")
	gpu, instance, isInstance := cutNumbers(text, ":")
	_, isAddress := ParsePCI(text)
	switch {
	case strings.EqualFold(text, "all"):
		item.All = true
	case isNothing(text):
		return fmt.Errorf("%q cannot stand beside devices; write it alone", text)
	case isRange:
		return item.parseRange(first, last)
	case isInstance:
		item.Slice = new(int)
		if *item.Slice, err = parseIndex(instance); err != nil {
			return err
		}
		return item.parseRange(gpu, gpu)
	case isDigits(text) && len(text) < 10: // longer numbers are serials
		return item.parseRange(text, text)
	case isAddress || isID(text):
		item.ID = text
	default:
		return fmt.Errorf("%.60q is not an index, a range, an id or all; write %[2]s=0, %[2]s=0-3 or %[2]s=all", text, item.Kind)
	}
	return nil
}

func (item *Item) parseRange(first, last string) (err error) {
	if item.First, err = parseIndex(first); err != nil {
		return err
	}
	if item.Last, err = parseIndex(last); err != nil {
		return err
	}
	if item.First > item.Last {
		return fmt.Errorf("the range %d-%d runs backwards; write %[2]d-%[1]d", item.First, item.Last)
	}
	return nil
}

func parseIndex(text string) (int, error) {
	index, err := strconv.Atoi(text)
	if err != nil || index > MaxIndex {
		return 0, fmt.Errorf("index %.60s is over the limit of %d; see accelgate list", text, MaxIndex)
	}
	return index, nil
}

func cutNumbers(text, separator string) (left, right string, ok bool) {
	left, right, _ = strings.Cut(text, separator)
	left, right = strings.TrimSpace(left), strings.TrimSpace(right)
	return left, right, isDigits(left) && isDigits(right)
}

func isDigits(text string) bool {
	return text != "" && strings.Trim(text, "0123456789") == ""
}

func isID(text string) bool {
	looksLikeNumber := !isDigits(text) && strings.Trim(text, "0123456789+-.:") == ""
	return text != "" && !looksLikeNumber && !strings.ContainsFunc(text, func(r rune) bool {
		return r == '=' || r == ';' || unicode.IsSpace(r) || !unicode.IsPrint(r)
	})
}

func (r Request) checkItemsAgree(text string) error {
	for _, kind := range Kinds() {
		items := slices.DeleteFunc(slices.Clone(r), func(item Item) bool { return item.Kind != kind })
		if len(items) > 1 && items.Counts() {
			return fmt.Errorf("request %.200q: a count must be the only item of its kind; write either %[2]s:N or %[2]s=INDEX,INDEX",
				text, kind)
		}
		if slices.ContainsFunc(items, func(item Item) bool {
			return item.Qualifiers.Share != items[0].Qualifiers.Share || item.Qualifiers.Monitor != items[0].Qualifiers.Monitor
		}) {
			return fmt.Errorf("request %.200q: +share and +monitor must be the same for every item of a kind; "+
				"repeat the qualifier, or use a range such as %s=0-3", text, kind)
		}
	}
	return nil
}

// DockerCount reads a vendor's indices 0,1,…,N-1, which is how Docker passes --gpus N, as a count of N.
// It returns any other request as it is.
func (r Request) DockerCount() Request {
	for i, item := range r {
		if item.Vendor == "" || item != (Item{Kind: GPU, Vendor: r[0].Vendor, First: i, Last: i}) {
			return r
		}
	}
	if len(r) == 0 {
		return r
	}
	return Request{{Kind: GPU, Vendor: r[0].Vendor, Count: len(r)}}
}

// Counts reports whether any item is a count.
func (r Request) Counts() bool {
	return slices.ContainsFunc(r, func(item Item) bool { return item.Count > 0 })
}

// String writes the request in the form that ParseRequest reads.
func (r Request) String() string {
	if len(r) == 0 {
		return "none"
	}
	parts := make([]string, len(r))
	for i, item := range r {
		parts[i] = item.String()
	}
	return strings.Join(parts, ",")
}

// String writes the item in the form that ParseRequest reads.
func (item Item) String() string { return item.selector() + item.Qualifiers.String() }

func (item Item) selector() string {
	switch {
	case item.Count > 0:
		return fmt.Sprintf("%s:%d", item.Kind, item.Count)
	case item.All:
		return fmt.Sprintf("%s=all", item.Kind)
	case item.ID != "":
		return fmt.Sprintf("%s=%s", item.Kind, item.ID)
	case item.First != item.Last:
		return fmt.Sprintf("%s=%d-%d", item.Kind, item.First, item.Last)
	}
	return Device{Kind: item.Kind, Index: item.First, Slice: item.Slice}.String()
}
