package main

import (
	"errors"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"stowage.dev/stowage/internal/manager"
	"stowage.dev/stowage/internal/volume/usage"
)

func addAutoGrowFlags(flags *pflag.FlagSet, engine *manager.Engine) {
	engine.Cooldowns, engine.Usage.PrometheusLabels = map[string]time.Duration{}, map[string]string{}
	flags.Func("cooldown", "the least time between two changes of a volume, as `PROVISIONER=DURATION`; may be repeated", func(pair string) error {
		provisioner, text, _ := strings.Cut(pair, "=")
		cooldown, err := time.ParseDuration(text)
		if err != nil || cooldown < 0 || provisioner == "" {
			return errors.New("must be like ebs.csi.aws.com=6h")
		}
		engine.Cooldowns[provisioner] = cooldown
		return nil
	})
	flags.StringToIntVar(&engine.ChangesPerDay, "changes-per-day", nil, "how often a volume may be changed in any 24 hours, as `PROVISIONER=COUNT`; may be repeated")
	flags.DurationVar(&engine.Usage.Interval, "usage-interval", usage.DefaultInterval, "how often to ask how full the PVCs are")
	flags.Uint16Var(&engine.Usage.KubeletPort, "kubelet-port", usage.DefaultKubeletPort, "port of the kubelets")
	flags.StringVar(&engine.Usage.PrometheusURL, "prometheus-url", "", "a Prometheus to ask in place of the kubelets")
	// Not a StringToString, which would read commas and quotes in the value as syntax.
	flags.Func("prometheus-label", "a label of this cluster's series, as `NAME=VALUE`; may be repeated", func(pair string) error {
		name, value, found := strings.Cut(pair, "=")
		if !found {
			return errors.New("must be like cluster=east")
		}
		engine.Usage.PrometheusLabels[name] = value
		return nil
	})
	flags.StringVar(&engine.Usage.CAFile, "usage-ca-file", "", "CAs, in PEM, that sign the certificates of the kubelets or of Prometheus")
	flags.BoolVar(&engine.Usage.InsecureSkipVerify, "usage-insecure-skip-verify", false, "do not check those certificates; kubelets then get a token that can only read statistics")
}
