package hadoopconf

import (
	"regexp"
	"strconv"
	"strings"
)

// A ListedDevice is one item of an operator's device list.
type ListedDevice struct {
	// Text is the item as written.
	Text string
	// Valid is false for an item that stops the NodeManager from starting.
	Valid bool
	// The numbers are -1 where the item has none. An invalid item keeps those that can be made out.
	Index, Major, Minor int
}

// ParseAllowedGPUs reads KeyAllowedGPUs, such as "0:0, 1:2". AllDevices gives no items.
func ParseAllowedGPUs(list string) (items []ListedDevice) {
	if list == AllDevices {
		return nil
	}
	form := regexp.MustCompile(`^(\d{1,9})(?::(\d{1,9}))?$`)
	for text := range strings.SplitSeq(list, ",") {
		if text = trim(text); text != "" {
			numbers := numbersIn(form, text)
			items = append(items, ListedDevice{Text: text, Valid: numbers[1] >= 0, Index: numbers[0], Major: -1, Minor: numbers[1]})
		}
	}
	return items
}

// ParseAllowedFPGAs reads KeyAllowedFPGAs, such as "0,1". The NodeManager takes only one-digit
// minors, with no spaces. AllDevices, in any letter case, gives no items.
func ParseAllowedFPGAs(list string) (items []ListedDevice) {
	if list == "" || strings.EqualFold(list, AllDevices) {
		return nil
	}
	form := regexp.MustCompile(`^\s*(\d{1,9})\s*$`)
	for text := range strings.SplitSeq(list, ",") {
		minor := numbersIn(form, text)[0]
		items = append(items, ListedDevice{Text: text, Valid: minor >= 0 && len(text) == 1, Index: -1, Major: -1, Minor: minor})
	}
	return items
}

// ParseAvailableFPGAs reads KeyAvailableFPGAs, such as "acl0/243:0,acl1/243:1".
func ParseAvailableFPGAs(list string) (items []ListedDevice) {
	if list == "" {
		return nil
	}
	form := regexp.MustCompile(`/(\d{1,9}):(\d{1,9})\s*$`)
	// The NodeManager's own pattern ends a name in [0-31], which is the digits 0 to 3.
	valid := regexp.MustCompile(`^\w+[0-3]/\d{1,9}:\d{1,9}$`)
	for text := range strings.SplitSeq(strings.TrimRight(list, ","), ",") {
		numbers := numbersIn(form, text)
		items = append(items, ListedDevice{Text: text, Valid: valid.MatchString(text), Index: -1, Major: numbers[0], Minor: numbers[1]})
	}
	return items
}

// numbersIn returns the number that each group of the pattern matches, or -1.
func numbersIn(form *regexp.Regexp, text string) []int {
	groups := form.FindStringSubmatch(text)
	numbers := make([]int, form.NumSubexp())
	for i := range numbers {
		numbers[i] = -1
		if groups != nil && groups[i+1] != "" {
			numbers[i], _ = strconv.Atoi(groups[i+1]) // at most nine digits
		}
	}
	return numbers
}
