package doctor

import (
	"errors"
	"fmt"
	"math"
	"math/big"
	"regexp"
	"strconv"
)

// An amount is a count in one of YARN's units.
type amount struct {
	value int64
	unit  string
}

func (a amount) String() string { return strconv.FormatInt(a.value, 10) + a.unit }

var (
	errOverflow = errors.New("overflows 64 bits")
	errFraction = errors.New("is a fraction")
)

func parseAmount(text string) (amount, error) {
	parts := regexp.MustCompile(`^([0-9]*)(\.[0-9]+)? ?([a-zA-Z]*)$`).FindStringSubmatch(text)
	if parts == nil || parts[1]+parts[2] == "" {
		return amount{}, errors.New("is not a whole number and an optional unit, with nothing around them")
	}
	if parts[2] != "" {
		return amount{}, errFraction
	}
	value, err := strconv.ParseInt(parts[1], 10, 64)
	if err != nil {
		return amount{}, errOverflow
	}
	if unitSize(parts[3]) == nil {
		return amount{}, fmt.Errorf("has the unknown unit %.20q (YARN knows %s)", parts[3], knownUnits)
	}
	return amount{value, parts[3]}, nil
}

const knownUnits = "p, n, u, m, k, M, G, T, P, Ki, Mi, Gi, Ti and Pi"

// unitSize is nil for a unit that YARN does not know.
func unitSize(unit string) *big.Rat {
	if parts, known := map[string]int64{"p": 1e12, "n": 1e9, "u": 1e6, "m": 1e3}[unit]; known {
		return big.NewRat(1, parts)
	}
	if size, known := map[string]int64{
		"": 1, "k": 1e3, "M": 1e6, "G": 1e9, "T": 1e12, "P": 1e15,
		"Ki": 1 << 10, "Mi": 1 << 20, "Gi": 1 << 30, "Ti": 1 << 40, "Pi": 1 << 50,
	}[unit]; known {
		return big.NewRat(size, 1)
	}
	return nil
}

// in converts to another known unit, rounding down as YARN does.
func (a amount) in(unit string) (converted amount, exact bool, err error) {
	size := new(big.Rat).SetInt64(a.value)
	size.Mul(size, unitSize(a.unit)).Quo(size, unitSize(unit))
	whole := new(big.Int).Quo(size.Num(), size.Denom())
	if !whole.IsInt64() {
		return amount{}, false, errOverflow
	}
	return amount{whole.Int64(), unit}, size.IsInt(), nil
}

// largest is the most of unit that still fits in 64 bits when counted in other.
func largest(unit, other string) amount {
	most, _, err := amount{math.MaxInt64, other}.in(unit)
	if err != nil {
		return amount{math.MaxInt64, unit}
	}
	return most
}

func unitName(unit string) string {
	if unit == "" {
		return "plain numbers"
	}
	return strconv.Quote(unit)
}
