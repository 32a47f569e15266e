//go:build e2e && soak

package e2e

import (
	"cmp"
	"os"
	"strconv"
	"testing"

	"stowage.dev/stowage/test/chaos"
	"stowage.dev/stowage/test/cluster"
	"stowage.dev/stowage/test/must"
)

func TestSoakChaos(t *testing.T) {
	seed, err := strconv.ParseUint(cmp.Or(os.Getenv("CHAOS_SEED"), "1"), 10, 64)
	must.Succeed(t, err)
	faults, err := strconv.Atoi(cmp.Or(os.Getenv("CHAOS_FAULTS"), "200"))
	must.Succeed(t, err)

	chaos.Run(t, seed, faults, chaos.Everywhere, chaos.Postgres(t, 2), chaos.Valkey(t), chaos.Vault(t))

	cluster.AwaitOperator(t)
}
