// Package workload owns what Stowage's workloads have in common: the reconcile loop (loop.go), and turning the shared
// fields into pods, claims, a VolumePolicy, budgets and certificates. It knows the engine only by its API.
package workload

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/api/v1alpha1"
)

const (
	// ServerContainer is the name of every workload's main container.
	ServerContainer = "server"
	// AgentPath is where that container has Stowage's agent.
	AgentPath = agentMount + "/stowage-agent"

	agentMount   = "/run/stowage/bin"
	agentInImage = "/stowage-agent"
	defaultUser  = int64(1001)
)

// Platform is what a pod depends on besides its workload's spec.
type Platform struct {
	// AgentImage is the operator's own.
	AgentImage string
	// AssignsUsers means that the platform picks each pod's user, as OpenShift does, and refuses any other.
	AssignsUsers bool
}

// ReadPlatform asks the API server, so it is called only when a pod template has to be written.
type ReadPlatform func() (Platform, error)

// AssignsUsers reports whether the platform picks the users of a namespace's pods.
func AssignsUsers(namespace metav1.Object) bool {
	return namespace.GetAnnotations()["openshift.io/sa.scc.uid-range"] != ""
}

// Pod is what is particular to one workload's pods.
type Pod struct {
	Platform
	Options v1alpha1.PodOptions
	// Labels cannot be changed by podTemplate. Peers select the pods with the same data, and Siblings all of the workload's.
	Labels, Peers, Siblings map[string]string
	Server                  corev1.Container
	Sidecars                []corev1.Container
	Volumes                 []corev1.Volume
	// Claims are those of the server's mounts that are.
	Claims []corev1.VolumeMount
}

// Template lays the user's options over secure defaults.
func (p Pod) Template() (corev1.PodTemplateSpec, error) {
	o, agent := p.Options, corev1.VolumeMount{Name: "stowage-bin", MountPath: agentMount}
	server := *p.Server.DeepCopy()
	server.Name, server.Resources = ServerContainer, o.Resources
	server.VolumeMounts = append(server.VolumeMounts, corev1.VolumeMount{Name: agent.Name, MountPath: agent.MountPath, ReadOnly: true})
	spec := corev1.PodSpec{
		SecurityContext: p.security(), ImagePullSecrets: o.ImagePullSecrets,
		ServiceAccountName: o.ServiceAccountName, AutomountServiceAccountToken: new(o.ServiceAccountName != ""),
		TerminationGracePeriodSeconds: o.TerminationGracePeriodSeconds, EnableServiceLinks: new(false),
		InitContainers: []corev1.Container{p.initContainer("agent", []corev1.VolumeMount{agent}, "install", AgentPath)},
		Containers:     append([]corev1.Container{server}, p.Sidecars...),
		Volumes:        append(slices.Clone(p.Volumes), EmptyDir(agent.Name)),
	}
	for i := range spec.Containers {
		restrict(&spec.Containers[i])
	}
	if o.VolumePermissions && len(p.Claims) > 0 {
		spec.InitContainers = append(spec.InitContainers, p.permissions(spec.SecurityContext))
	}
	p.spread(&spec)
	template, err := p.patch(corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: p.Labels, Annotations: map[string]string{"kubectl.kubernetes.io/default-container": ServerContainer}},
		Spec:       spec,
	})
	if err != nil {
		return template, fmt.Errorf("spec.podTemplate: %w", err)
	}
	return template, nil
}

// EmptyDir is a volume that lasts as long as its pod.
func EmptyDir(name string) corev1.Volume {
	return corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}
}

func (p Pod) security() *corev1.PodSecurityContext {
	context := cmp.Or(p.Options.SecurityContext.DeepCopy(), &corev1.PodSecurityContext{})
	// The init container has to know whom to give the volumes to.
	if !p.AssignsUsers || p.Options.VolumePermissions {
		context.RunAsUser = cmp.Or(context.RunAsUser, new(defaultUser))
		context.RunAsGroup = cmp.Or(context.RunAsGroup, new(defaultUser))
		context.FSGroup = cmp.Or(context.FSGroup, new(defaultUser))
	}
	context.RunAsNonRoot = cmp.Or(context.RunAsNonRoot, new(context.RunAsUser == nil || *context.RunAsUser != 0))
	context.FSGroupChangePolicy = cmp.Or(context.FSGroupChangePolicy, new(corev1.FSGroupChangeOnRootMismatch))
	context.SeccompProfile = cmp.Or(context.SeccompProfile, &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault})
	return context
}

func restrict(container *corev1.Container) {
	container.TerminationMessagePolicy = corev1.TerminationMessageFallbackToLogsOnError
	container.SecurityContext = &corev1.SecurityContext{
		AllowPrivilegeEscalation: new(false), ReadOnlyRootFilesystem: new(true),
		Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
	}
}

// initContainer has the server's resources, which adds nothing to the pod's and keeps its class of service.
func (p Pod) initContainer(name string, mounts []corev1.VolumeMount, args ...string) corev1.Container {
	container := corev1.Container{
		Name: name, Image: p.AgentImage, ImagePullPolicy: corev1.PullIfNotPresent, Command: []string{agentInImage}, Args: args,
		VolumeMounts: mounts, Resources: p.Options.Resources,
	}
	restrict(&container)
	return container
}

func (p Pod) permissions(pod *corev1.PodSecurityContext) corev1.Container {
	args := []string{"own", fmt.Sprint("--user=", *pod.RunAsUser), fmt.Sprint("--group=", *pod.FSGroup)}
	for _, mount := range p.Claims {
		args = append(args, mount.MountPath)
	}
	container := p.initContainer("volume-permissions", p.Claims, args...)
	container.SecurityContext.RunAsUser, container.SecurityContext.RunAsNonRoot = new(int64(0)), new(false)
	container.SecurityContext.Capabilities.Add = []corev1.Capability{"CHOWN"}
	return container
}

func (p Pod) spread(spec *corev1.PodSpec) {
	peers := &metav1.LabelSelector{MatchLabels: p.Peers}
	for _, constraint := range p.Options.TopologySpreadConstraints {
		constraint.LabelSelector = cmp.Or(constraint.LabelSelector, peers)
		spec.TopologySpreadConstraints = append(spec.TopologySpreadConstraints, constraint)
	}
	if len(spec.TopologySpreadConstraints) > 0 {
		return
	}
	for _, key := range []string{corev1.LabelHostname, corev1.LabelTopologyZone} {
		spec.TopologySpreadConstraints = append(spec.TopologySpreadConstraints,
			corev1.TopologySpreadConstraint{MaxSkew: 1, TopologyKey: key, WhenUnsatisfiable: corev1.ScheduleAnyway, LabelSelector: peers})
	}
	// The scheduler ignores both constraints on a node that has no zone.
	apart := func(weight int32, labels map[string]string) corev1.WeightedPodAffinityTerm {
		return corev1.WeightedPodAffinityTerm{Weight: weight, PodAffinityTerm: corev1.PodAffinityTerm{
			TopologyKey: corev1.LabelHostname, LabelSelector: &metav1.LabelSelector{MatchLabels: labels},
		}}
	}
	spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{
		PreferredDuringSchedulingIgnoredDuringExecution: []corev1.WeightedPodAffinityTerm{apart(100, p.Peers), apart(10, p.Siblings)},
	}}
}

// Merged lays labels or annotations over each other, in a new map.
func Merged(layers ...map[string]string) map[string]string {
	merged := map[string]string{}
	for _, layer := range layers {
		maps.Copy(merged, layer)
	}
	return merged
}

// Digest stands for a part of a spec. It is stored with pods, so the same value must always give the same digest.
func Digest[Spec any](spec Spec) string {
	text, _ := json.Marshal(spec) // The API's types always encode.
	sum := sha256.Sum256(text)
	return hex.EncodeToString(sum[:8])
}
