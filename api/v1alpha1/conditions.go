package v1alpha1

// Condition types. The first three follow kstatus.
const (
	// ConditionReady means that no change is pending and every PVC in use has its declared size.
	ConditionReady = "Ready"
	// ConditionReconciling means that work is under way and needs nobody's help.
	ConditionReconciling = "Reconciling"
	// ConditionStalled means that work cannot go on. The message has the cause and the remedy.
	ConditionStalled = "Stalled"
	// ConditionTemplatesSynced means that the StatefulSets store the claim templates that their owners asked for.
	ConditionTemplatesSynced = "TemplatesSynced"
	// ConditionPrepared means that the workload may be upgraded to name the volumes that are filled from others.
	ConditionPrepared = "Prepared"
	// ConditionUsageKnown is false while a mounted PVC has a lasting gap in its statistics, and so cannot grow by itself.
	ConditionUsageKnown = "UsageKnown"
)

// Reasons for a stall.
const (
	ReasonInvalidSpec         = "InvalidSpec"
	ReasonTargetNotFound      = "TargetNotFound"
	ReasonUnknownVolume       = "UnknownVolume"
	ReasonInvalidWish         = "InvalidWish"
	ReasonPolicyConflict      = "PolicyConflict"
	ReasonRestartNotAllowed   = "RestartNotAllowed"
	ReasonMoveNotAllowed      = "MoveNotAllowed"
	ReasonClassNotFound       = "ClassNotFound"
	ReasonClassNotExpandable  = "ClassNotExpandable"
	ReasonQuotaExceeded       = "QuotaExceeded"
	ReasonRequestRefused      = "RequestRefused"
	ReasonDisruptionBlocked   = "DisruptionBlocked"
	ReasonExpansionFailed     = "ExpansionFailed"
	ReasonDowntimeExceeded    = "DowntimeExceeded"
	ReasonDowntimeTooLong     = "DowntimeTooLong"
	ReasonClaimDeleted        = "ClaimDeleted"
	ReasonNodeUnavailable     = "NodeUnavailable"
	ReasonPodNotReady         = "PodNotReady"
	ReasonModificationFailed  = "ModificationFailed"
	ReasonBlockVolume         = "BlockVolume"
	ReasonVolumeInUse         = "VolumeInUse"
	ReasonVolumeUnreachable   = "VolumeUnreachable"
	ReasonDataDoesNotFit      = "DataDoesNotFit"
	ReasonCopyFailed          = "CopyFailed"
	ReasonWarmCopyRefused     = "WarmCopyRefused"
	ReasonSwapFailed          = "SwapFailed"
	ReasonDestinationNotEmpty = "DestinationNotEmpty"
	ReasonDataLeftBehind      = "DataLeftBehind"
	ReasonSourceNotRetained   = "SourceNotRetained"
	ReasonRolledBack          = "RolledBack"
	ReasonRollbackUnavailable = "RollbackUnavailable"
	ReasonRecreateFailed      = "RecreateFailed"
	ReasonLimitReached        = "LimitReached"
)

// Reasons for a workload's stall. It also passes on those of its VolumePolicy.
const (
	ReasonNameTaken       = "NameTaken"
	ReasonInvalidSecret   = "InvalidSecret"
	ReasonInvalidSetting  = "InvalidSetting"
	ReasonServerDown      = "ServerDown"
	ReasonDiskFull        = "DiskFull"
	ReasonForeignData     = "ForeignData"
	ReasonDamagedData     = "DamagedData"
	ReasonSyncFailed      = "SyncFailed"
	ReasonShardLost       = "ShardLost"
	ReasonMigrationFailed = "MigrationFailed"
)

// Reasons for the other states of a policy or a change.
const (
	ReasonSatisfied   = "Satisfied"
	ReasonProgressing = "Progressing"
	ReasonPrepared    = "Prepared"
	ReasonPaused      = "Paused"
	ReasonCancelled   = "Cancelled"
)

// Reasons of the condition TemplatesSynced.
const (
	ReasonSynced          = "Synced"
	ReasonTemplateKept    = "TemplateKept"
	ReasonRecreatePending = "RecreatePending"
	ReasonRecreating      = "Recreating"
	ReasonRecreateRefused = "RecreateRefused"
	// ReasonRecreateCalledOff is that of an event each time, and of the condition once it repeats.
	ReasonRecreateCalledOff = "RecreateCalledOff"
)

// Reasons of the condition UsageKnown.
const (
	ReasonNoGap             = "NoGap"
	ReasonStatisticsMissing = "StatisticsMissing"
)
