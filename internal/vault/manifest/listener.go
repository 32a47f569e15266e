package manifest

import (
	"fmt"
	"time"

	"stowage.dev/stowage/internal/kit/certificate"
)

// CheckListener makes sure that Vault can serve with a user's certificate.
func CheckListener(bundle certificate.Bundle, now time.Time) error {
	pair, err := bundle.Pair()
	if err == nil && (now.Before(pair.Leaf.NotBefore) || now.After(pair.Leaf.NotAfter)) {
		return fmt.Errorf("its certificate is valid only from %s to %s", pair.Leaf.NotBefore.Format(time.RFC3339), pair.Leaf.NotAfter.Format(time.RFC3339))
	}
	return err
}
