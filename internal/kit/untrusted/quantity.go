// Package untrusted owns the checks on text that a tenant writes and no schema sees, such as an annotation or a patch.
// They come before the libraries that read it, which can be made to compute for hours and cannot be interrupted.
package untrusted

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
)

// Parsing 1e-999999999, or comparing 1e999999999 with anything, computes a number of a billion digits. So every
// quantity is judged by its text first.
var absurd = regexp.MustCompile(`[eE][+-]?[0-9]{3}|[0-9.]{64}`)

// ErrOutOfRange ends the error for such a quantity.
var ErrOutOfRange = errors.New("out of range. Give one such as 20Gi")

// CheckQuantity refuses the text of a quantity that is far out of range.
func CheckQuantity(text string) error {
	if absurd.MatchString(text) {
		return fmt.Errorf("the quantity %.40s is %w", text, ErrOutOfRange)
	}
	return nil
}

// Quantity stands for one in an outline. It is checked, and not parsed.
type Quantity struct{}

// UnmarshalJSON keeps nothing.
func (*Quantity) UnmarshalJSON(text []byte) error { return CheckQuantity(string(text)) }

// Check passes JSON through an outline: a type with a Quantity wherever the real type has one. A value of the wrong type
// is skipped, and left for the real decoder to name.
func Check[Outline any](text []byte) error {
	err := json.Unmarshal(text, new(Outline))
	if _, mistyped := errors.AsType[*json.UnmarshalTypeError](err); mistyped {
		return nil
	}
	return err
}

// Unmarshal decodes JSON that Check has passed.
func Unmarshal[Outline, Value any](text []byte, value *Value) error {
	if err := Check[Outline](text); err != nil {
		return err
	}
	return json.Unmarshal(text, value)
}
