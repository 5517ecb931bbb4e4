package config

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/BurntSushi/toml"
)

// ExecutorKey ties a key of container-executor.cfg to its counterpart in TOML.
type ExecutorKey struct {
	Section string // "" for the top level
	Name    string
	TOML    string // dotted, below [executor]

	field cfgField
}

// Value is the key's present value as a TOML literal.
func (k ExecutorKey) Value() (string, error) {
	literal, err := k.field.literal()
	return string(literal), err
}

// cfgField reads a value of the .cfg into one field, and writes that field as TOML.
type cfgField struct {
	set     func(string) error
	literal func() ([]byte, error)
}

// errNotToggle is only a warning: Hadoop takes such a value as false.
var errNotToggle = errors.New("is neither true nor false")

func bindField[T string | int | bool | []string | []int](field *T, parse func(string) (T, error)) cfgField {
	return cfgField{
		set: func(value string) (err error) {
			*field, err = parse(value)
			return err
		},
		literal: func() ([]byte, error) { return toml.Marshal(*field) },
	}
}

func text(field *string) cfgField {
	return bindField(field, func(value string) (string, error) { return value, nil })
}

func texts(field *[]string) cfgField {
	return bindField(field, func(value string) ([]string, error) { return splitCfgList(value), nil })
}

func number(field *int) cfgField { return bindField(field, parseCfgNumber) }

func numbers(field *[]int) cfgField {
	return bindField(field, func(value string) ([]int, error) {
		list := []int{}
		for _, item := range splitCfgList(value) {
			n, err := parseCfgNumber(item)
			if err != nil {
				return nil, fmt.Errorf("contains %q, which %w", item, err)
			}
			list = append(list, n)
		}
		return list, nil
	})
}

func toggle(field *bool) cfgField {
	return bindField(field, func(value string) (bool, error) {
		switch strings.ToLower(value) {
		case "true", "1":
			return true, nil
		case "false", "0":
			return false, nil
		}
		return false, errNotToggle
	})
}

// parseCfgNumber takes decimal, or hex as Hadoop does for majors. A leading zero is not octal.
func parseCfgNumber(value string) (int, error) {
	digits, base := value, 10
	if hex, ok := strings.CutPrefix(strings.ToLower(value), "0x"); ok {
		digits, base = hex, 16
	}
	n, err := strconv.ParseUint(digits, base, 31)
	if err != nil {
		return 0, errors.New("is not a whole number from 0 to 2147483647")
	}
	return int(n), nil
}

func splitCfgList(value string) []string {
	list := []string{}
	for item := range strings.SplitSeq(value, ",") {
		if item = strings.TrimSpace(item); item != "" {
			list = append(list, item)
		}
	}
	return list
}
