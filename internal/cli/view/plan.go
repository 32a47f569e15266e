package view

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"
	"k8s.io/apimachinery/pkg/util/sets"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/volume/change/transfer"
	"stowage.dev/stowage/internal/volume/preview"
)

// Plan is what one policy would do. It is also the command's JSON.
type Plan struct {
	Namespace string         `json:"namespace"`
	Policy    string         `json:"policy"`
	Allow     v1alpha1.Allow `json:"allow"`
	preview.Preview
	Notes []string `json:"notes,omitempty"`
}

// Plan has a row for each step, a summary, and then what the user has to see to.
func (s Screen) Plan(p Plan, wide bool) string {
	text := s.Say(Strong, fmt.Sprintf("Plan for %s in namespace %s, with allow: %s", p.Policy, p.Namespace, p.Allow), "")
	if len(p.Steps) > 0 {
		text += s.steps(p.Steps, wide)
	}
	if said := summary(p.Preview); said != "" {
		text += s.Say(Plain, "", said)
	}
	if !p.WindowOpens.IsZero() {
		text += s.Say(Warning, "Window:", "Restarts and moves wait until "+p.WindowOpens.Format(time.RFC3339)+", unless a pod is down or its disk is about to fill.")
	}
	if p.Waits != "" {
		text += s.Say(Warning, "Then it waits:", p.Waits)
	}
	for _, note := range p.Notes {
		text += s.Say(Strong, "Note:", note)
	}
	for _, blocker := range p.Blockers {
		text += s.Say(Bad, "Blocked ("+blocker.Reason+"):", blocker.Message)
	}
	if p.NeedsAllow != "" {
		text += s.Say(Plain, "", fmt.Sprintf("The steps above are those of `--allow %s`.", p.NeedsAllow))
	}
	return text
}

func (s Screen) steps(steps []preview.Step, wide bool) string {
	const podColumn, volumeColumn, changeColumn, copyColumn, downtimeColumn = 1, 2, 4, 5, 6
	t := table{cells("STEP", "POD", "VOLUME", "HOW", "CHANGE", "COPY", "DOWNTIME")}
	if wide {
		t[0] = append(t[0], cell{text: "CLAIM"})
	}
	for _, step := range steps {
		round := none
		if step.Round > 0 {
			round = strconv.Itoa(step.Round)
		}
		if step.UnderWay {
			round = "now"
		}
		pod, volume := step.Pod, step.Volume
		if step.StatefulSet == "" && pod == "" {
			volume = step.Claim // Nothing else tells it from the other selected claims.
		}
		row := slices.Concat(cells(round, cmp.Or(pod, none), cmp.Or(volume, none)), []cell{how(step.Way)}, cells(difference(step), copied(step.Copy), downtime(step.Downtime)))
		if wide {
			row = append(row, cell{text: cmp.Or(step.Claim, none)})
		}
		t = append(t, row)
	}
	t = t.withoutEmpty(downtimeColumn).withoutEmpty(copyColumn)
	if !wide {
		for _, column := range []int{podColumn, volumeColumn, changeColumn} {
			s.shorten(t, column)
		}
	}
	return s.table(t)
}

func how(way preview.Way) cell {
	switch way {
	case preview.WayInPlace:
		return cell{"in place", Good}
	case preview.WayRecreate:
		return cell{"sync", Good}
	case preview.WayBlocked:
		return cell{"blocked", Bad}
	default:
		return cell{strings.ToLower(string(way)), Warning}
	}
}

func difference(step preview.Step) string {
	var parts []string
	switch from, to := size(step.From), size(step.To); {
	case step.Way == preview.WayRecreate:
		return "templates of " + step.StatefulSet
	case step.Claim == "":
		return "gets its new volume"
	case from != none && from != to:
		parts = append(parts, from+" to "+to)
	case to != none:
		parts = append(parts, to)
	}
	if step.StorageClassName != "" {
		parts = append(parts, "class "+step.StorageClassName)
	}
	for _, mode := range step.AccessModes {
		parts = append(parts, string(mode))
	}
	parts = append(parts, step.Fields...)
	if step.Leaves+step.Arrives != "" {
		parts = append(parts, strings.TrimSpace(step.Leaves+" to "+cmp.Or(step.Arrives, "another node")))
	}
	if step.VolumeAttributesClassName != "" {
		parts = append(parts, "attributes "+step.VolumeAttributesClassName)
	}
	return strings.Join(parts, ", ")
}

func copied(amount *transfer.Amount) string {
	switch {
	case amount == nil:
		return none
	case amount.AtMost:
		return "at most " + bytes(amount.Bytes)
	default:
		return bytes(amount.Bytes)
	}
}

func downtime(predicted *preview.Downtime) string {
	say := func(seconds int64) string { return duration.HumanDuration(time.Duration(seconds) * time.Second) }
	switch {
	case predicted == nil:
		return none
	case predicted.LeastSeconds == predicted.MostSeconds:
		return say(predicted.MostSeconds)
	default:
		return say(predicted.LeastSeconds) + "-" + say(predicted.MostSeconds)
	}
}

func summary(previewed preview.Preview) string {
	steps := slices.DeleteFunc(slices.Clone(previewed.Steps), func(step preview.Step) bool { return step.Way == preview.WayBlocked })
	if len(steps) == 0 {
		if len(previewed.Blockers) > 0 || previewed.Waits != "" {
			return ""
		}
		return "Nothing to do."
	}
	said := []string{restarts(steps)}
	var total transfer.Amount
	for _, step := range steps {
		if step.Copy != nil {
			total = transfer.Amount{Bytes: total.Bytes + step.Copy.Bytes, AtMost: total.AtMost || step.Copy.AtMost, Cold: total.Cold || step.Copy.Cold}
		}
	}
	if total != (transfer.Amount{}) {
		said = append(said, "Data to copy: "+copied(&total)+". The old volumes are kept.")
	}
	if total.Cold {
		said = append(said, "A pod whose volume cannot be copied while it runs is down for all of its copy.")
	}
	return strings.Join(said, " ")
}

func restarts(steps []preview.Step) string {
	if i := slices.IndexFunc(steps, func(step preview.Step) bool { return step.Reshapes }); i >= 0 && len(steps[i].Fields) > 0 {
		return "The pods restart, as their StatefulSet changes its " + strings.Join(steps[i].Fields, " and ") + "."
	} else if i >= 0 {
		return "The pods restart, as their StatefulSet gains or loses a claim template."
	}
	all, byRound, atOnce := sets.New[string](), map[int]sets.Set[string]{}, 0
	for _, step := range steps {
		if step.Way.StopsPod() && step.Way != preview.WayFill {
			all.Insert(step.Pod)
			byRound[step.Round] = sets.New(step.Pod).Union(byRound[step.Round])
			atOnce = max(atOnce, byRound[step.Round].Len())
		}
	}
	switch {
	case slices.ContainsFunc(steps, func(step preview.Step) bool { return step.Way == preview.WayFill }):
		return "Each pod restarts once its StatefulSet names the new volume."
	case all.Len() == 0:
		return "No pod restarts."
	case all.Len() == 1:
		return "1 pod restarts."
	default:
		return fmt.Sprintf("%d pods restart, %d at a time.", all.Len(), atOnce)
	}
}
