package manager

import (
	"bytes"
	"errors"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"stowage.dev/stowage/internal/kit/certificate"
	"stowage.dev/stowage/internal/workload"
)

// Pods and the API server learn of a renewal at different times, in either order.
func TestEitherSideMayLagARenewal(t *testing.T) {
	const host, month = "stowage.operator.svc", 30 * 24 * time.Hour
	var secret corev1.Secret
	var last certificate.Bundle
	certificates, authorities := 0, 0
	for months, start := 0, time.Now(); months < 15*12; months++ {
		now := start.Add(time.Duration(months) * month)
		if err := renew(&secret, host, now); err != nil {
			t.Fatal(err)
		}
		next := workload.BundleOf(&secret)
		if months == 0 {
			last = next
		}
		for _, served := range []certificate.Bundle{last, next} {
			for _, trusted := range []certificate.Bundle{last, next} {
				served.Authority = trusted.Authority
				if err := served.Check(now); err != nil {
					t.Fatalf("After %d months: %v", months, err)
				}
			}
		}
		if !bytes.Equal(last.Certificate, next.Certificate) {
			certificates++
		}
		if !bytes.Equal(last.Authority, next.Authority) {
			authorities++
		}
		last = next
	}
	if certificates < 15 || certificates > 25 || authorities != 2 {
		t.Errorf("In 15 years it renewed %d certificates and %d authorities.", certificates, authorities)
	}
}

// Each write of the Secret starts the next pass, so a second one must have nothing to do.
func TestOnePassMendsWhatAnotherTimeHasLeft(t *testing.T) {
	const host, year = "stowage.operator.svc", 365 * 24 * time.Hour
	now := time.Now()
	for name, issued := range map[string]time.Time{"a long outage": now.Add(-11 * year), "a clock that was ahead": now.Add(year)} {
		var secret corev1.Secret
		if err := errors.Join(renew(&secret, host, issued), renew(&secret, host, now)); err != nil {
			t.Fatal(err)
		}
		mended := workload.BundleOf(&secret)
		if err := errors.Join(mended.Check(now), renew(&secret, host, now)); err != nil {
			t.Errorf("After %s: %v", name, err)
		}
		if !bytes.Equal(mended.Certificate, workload.BundleOf(&secret).Certificate) {
			t.Errorf("After %s, each pass issues another certificate.", name)
		}
	}
}
