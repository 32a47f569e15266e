package plan

// PreviewByWholeDecisions never skips ahead.
func PreviewByWholeDecisions(world PreviewState) Preview {
	return rehearse(world).run(func(*rehearsal, *rollout) {})
}
