package cli

import (
	"regexp"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"

	"stowage.dev/stowage/internal/cli/failure"
)

// The bounds of a policy's size.
const (
	minSize = 1 << 20
	maxSize = 1 << 60
)

var (
	sizeText = regexp.MustCompile(`^([0-9]{1,19}(?:[.][0-9]{1,9})?)([KMGTPE]i|[kMGTPE])?$`)
	// looseSize is a size as people and other programs write it.
	looseSize = regexp.MustCompile(`(?i)^\s*([0-9]{1,19}(?:[.,][0-9]{1,9})?)\s*(?:([kmgtpe])(i?)b?)?\s*$`)
)

// parseSize never guesses, since a disk that has grown cannot be made smaller in place.
func parseSize(text string) (resource.Quantity, error) {
	if parts := sizeText.FindStringSubmatch(text); parts != nil {
		size, err := resource.ParseQuantity(text)
		bytes := size.AsApproximateFloat64()
		switch {
		case err == nil && bytes >= minSize && bytes <= maxSize:
			return wholeBytes(size), nil
		case parts[2] != "" || bytes == 0 || bytes > maxSize:
			return size, failure.Misuse("The size %s is out of range. Give one from 1Mi to 1Ei, such as 20Gi.", text)
		}
	}
	parts := looseSize.FindStringSubmatch(text)
	if parts == nil {
		return resource.Quantity{}, failure.Misuse("%q is not a size. Give the whole new size, such as 20Gi.", text)
	}
	number, unit := withoutComma(parts[1]), strings.ToUpper(parts[2])
	switch value, _ := strconv.ParseFloat(number, 64); {
	case unit == "" && value < 100:
		return resource.Quantity{}, failure.Misuse("The size %s has no unit, and would be bytes. Did you mean %sGi?", text, number)
	case unit == "":
		return resource.Quantity{}, failure.Misuse("The size %s has no unit, and would be bytes. Did you mean %[2]sGi or %[2]sMi?", text, number)
	case strings.HasSuffix(text, "m"):
		return resource.Quantity{}, failure.Misuse("To Kubernetes, %s is thousandths of a byte. Did you mean %sMi?", text, number)
	case parts[3] != "" || unit == "K":
		return resource.Quantity{}, failure.Misuse("Kubernetes does not know the size %q. Did you mean %s%si?", text, number, unit)
	default:
		return resource.Quantity{}, failure.Misuse("Kubernetes does not know the size %q. Did you mean %s%si, or %[2]s%[3]s in powers of 1000?", text, number, unit)
	}
}

// withoutComma reads 1,024 as a thousand and 1,5 as a fraction. It only serves a suggestion.
func withoutComma(number string) string {
	if whole, rest, _ := strings.Cut(number, ","); len(rest) == 3 {
		return whole + rest
	}
	return strings.Replace(number, ",", ".", 1)
}

// wholeBytes rounds a size such as 1.1Gi up to a mebibyte, as Kubernetes would store it as 1181116006400m.
func wholeBytes(size resource.Quantity) resource.Quantity {
	if size.CmpInt64(size.Value()) == 0 {
		return *resource.NewQuantity(size.Value(), size.Format)
	}
	return *resource.NewQuantity((size.Value()+minSize-1)/minSize*minSize, resource.BinarySI)
}
