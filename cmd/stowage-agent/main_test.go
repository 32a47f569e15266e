package main

import (
	"fmt"
	"strings"
	"testing"
)

// The pod templates that earlier releases wrote have these arguments. With no server to run, each command gets as far as its error.
func TestTheArgumentsOfPodTemplatesAreTaken(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	for args, want := range map[string]string{
		"valkey --engine=Redis --namespace=shop --service=db --member=db-0-0 --owner=uid --shard=0 --ip=127.0.0.1 " +
			"--durable=true --nodeconf-apart=false --start-empty=false --grace=30s": "no redis-server",
		"etcd --namespace=shop --member=db-0 --host=db-0.db --tls=true --data-version= -- --log-level=warn": "no etcd",
		"vault --pod=uid --ip=127.0.0.1 --active=vault --etcd=etcd:2379 --tls=false --drain=5s":             "shared.json",
		"own --user=7 --group=1001 " + t.TempDir() + "/absent":                                              "absent",
		"install " + t.TempDir() + "/absent/agent":                                                          "absent/agent",
		"sleep 1ms": "<nil>",
		"dance":     "no command",
	} {
		if err := run(t.Context(), strings.Fields(args)); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v, want %q.", args, err, want)
		}
	}
}
