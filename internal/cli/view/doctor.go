package view

import (
	"fmt"

	"stowage.dev/stowage/internal/cli/doctor"
	"stowage.dev/stowage/internal/drivers"
)

var resultTones = map[doctor.Result]Tone{doctor.OK: Good, doctor.Warning: Warning, doctor.Failed: Bad, doctor.Unknown: Strong}

// Diagnosis has a paragraph for each check, and then the classes side by side.
func (s Screen) Diagnosis(d doctor.Diagnosis) string {
	var text string
	for _, finding := range d.Findings {
		text += s.Say(resultTones[finding.Result], fmt.Sprintf("[%s] %s:", finding.Result, finding.Check), finding.Message)
	}
	if len(d.Classes) == 0 {
		return text
	}
	t := table{cells("CLASS", "PROVISIONER", "GROWS", "WARM COPY", "STATISTICS")}
	var note string
	for _, class := range d.Classes {
		if class.WarmCopy == drivers.Unknown || class.Statistics == drivers.Unknown {
			note = s.Say(Plain, "", "Where it says unknown, a move finds out by itself whether it can copy while the pod runs, "+
				"and `kubectl stowage status` shows whether a running pod's PVC has statistics.")
		}
		t = append(t, cells(class.Name, class.Provisioner, class.Grows, string(class.WarmCopy), string(class.Statistics)))
	}
	s.shorten(t, 1)
	return text + "\n" + s.table(t) + note
}
