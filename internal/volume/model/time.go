package model

import "time"

// Sooner returns the shorter of two delays, where zero means never.
func Sooner(a, b time.Duration) time.Duration {
	if a <= 0 || (b > 0 && b < a) {
		return max(b, 0)
	}
	return a
}

// PollInterval paces the waits that end with time alone, or with an object that is not watched.
const PollInterval = 5 * time.Second

// ClockSlack covers timestamps that are cut to seconds, and written by other machines.
const ClockSlack = 2 * time.Second
