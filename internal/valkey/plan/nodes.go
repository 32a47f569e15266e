package plan

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/valkey/contract"
	"stowage.dev/stowage/internal/valkey/manifest"
	"stowage.dev/stowage/internal/workload"
)

// maxShards is the schema's.
const maxShards = 100

// ClaimsOf returns those of a member's claims that exist, by volume.
func (st State) ClaimsOf(member string) map[string]*corev1.PersistentVolumeClaim {
	claims := map[string]*corev1.PersistentVolumeClaim{}
	for _, volume := range []string{contract.DataVolume, contract.NodeConfVolume} {
		if claim := st.Claims[manifest.ClaimName(volume, member)]; claim != nil {
			claims[volume] = claim
		}
	}
	return claims
}

func retired(claim *corev1.PersistentVolumeClaim) bool {
	return metav1.HasAnnotation(claim.ObjectMeta, v1alpha1.RetiredAnnotation)
}

// going reports whether a claim is being deleted, or will be with its retired node.
func going(claim *corev1.PersistentVolumeClaim) bool {
	return claim.DeletionTimestamp != nil || slices.ContainsFunc(claim.OwnerReferences, func(owner metav1.OwnerReference) bool { return owner.Kind == "ValkeyNode" })
}

func (c *cluster) anyClaim(member string, test func(*corev1.PersistentVolumeClaim) bool) bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(c.ClaimsOf(member))), test)
}

// missingNodes has one for each server whose claims are there and were not retired, declared or not, since any of them
// may hold the only copy of some slots. It then fills up the declared shards.
func (c *cluster) missingNodes() []*v1alpha1.ValkeyNode {
	var nodes []*v1alpha1.ValkeyNode
	for _, key := range slices.Sorted(maps.Keys(c.Claims)) {
		labels := c.Claims[key].Labels
		name := labels[v1alpha1.MemberLabel]
		number, err := strconv.ParseUint(labels[v1alpha1.ShardLabel], 10, 8)
		if err == nil && number < maxShards && strings.HasPrefix(name, manifest.ShardName(c.Cluster.Name, int32(number))+"-") &&
			c.member(name) == nil && !hasNode(nodes, name) && len(c.ClaimsOf(name)) > 0 &&
			!c.anyClaim(name, retired) && !c.anyClaim(name, going) {
			nodes = append(nodes, c.adopted(int32(number), name, labels[v1alpha1.LayoutLabel]))
		}
	}
	for _, s := range c.shards {
		count := len(s.withoutStandIns())
		for _, node := range nodes {
			if node.Spec.Shard == s.number {
				count++
			}
		}
		for ; s.wanted && count < c.size; count++ {
			nodes = append(nodes, c.planNode(s, nodes, false))
		}
	}
	return nodes
}

func hasNode(nodes []*v1alpha1.ValkeyNode, name string) bool {
	return slices.ContainsFunc(nodes, func(node *v1alpha1.ValkeyNode) bool { return node.Name == name })
}

func (c *cluster) newNode(number int32, name, layout string) *v1alpha1.ValkeyNode {
	return &v1alpha1.ValkeyNode{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: c.Cluster.Namespace, Name: name, Labels: manifest.MemberLabels(c.Cluster.Name, number, name, layout),
			OwnerReferences: []metav1.OwnerReference{workload.Reference("ValkeyCluster", c.Cluster)},
		},
		Spec: v1alpha1.ValkeyNodeSpec{Shard: number, Server: *c.spec.ValkeyServer.DeepCopy()},
	}
}

// adopted starts a server in the layout that its claims have. It is then replaced if another is declared.
func (c *cluster) adopted(number int32, name, layout string) *v1alpha1.ValkeyNode {
	node := c.newNode(number, name, layout)
	if layout == c.layout {
		return node
	}
	claims := c.ClaimsOf(name)
	storage := func(volume string) *v1alpha1.Storage {
		if claims[volume] == nil && !workload.LayoutHas(layout, volume) {
			return nil
		}
		return workload.StorageOf(cmp.Or(claims[volume], claims[contract.DataVolume], claims[contract.NodeConfVolume]))
	}
	node.Spec.Server.Storage, node.Spec.Server.NodeConfStorage = storage(contract.DataVolume), storage(contract.NodeConfVolume)
	return node
}

// planNode makes a node with the lowest free name, and so uses retired claims again where they suit. A stand-in's claims
// are deleted with it, so it takes none.
func (c *cluster) planNode(s *shard, planned []*v1alpha1.ValkeyNode, standIn bool) *v1alpha1.ValkeyNode {
	for index := 0; ; index++ {
		name := manifest.MemberName(c.Cluster.Name, s.number, index)
		claims := c.ClaimsOf(name)
		if c.member(name) != nil || hasNode(planned, name) || slices.ContainsFunc(c.Departing, func(m *Member) bool { return m.Name == name && len(claims) == 0 }) ||
			(len(claims) > 0 && (standIn || !c.reusable(claims))) {
			continue
		}
		node := c.newNode(s.number, name, c.layout)
		node.Spec.StartEmpty, node.Spec.StandIn = len(claims) > 0, standIn
		return node
	}
}

func (c *cluster) reusable(claims map[string]*corev1.PersistentVolumeClaim) bool {
	for _, claim := range claims {
		if !retired(claim) || going(claim) || claim.Labels[v1alpha1.LayoutLabel] != c.layout {
			return false
		}
	}
	return !slices.ContainsFunc(manifest.Volumes(&c.spec.ValkeyServer), func(volume workload.Volume) bool {
		claim, class := claims[volume.Name], volume.StorageClassName
		return claim != nil && class != nil && (claim.Spec.StorageClassName == nil || *claim.Spec.StorageClassName != *class)
	})
}

func (c *cluster) create(node *v1alpha1.ValkeyNode) {
	c.do(Step{Action: Create, On: &Member{Name: node.Name}, Node: node})
	c.doing("Creating server %s.", node.Name)
}

func (c *cluster) createMissingNodes() {
	for _, node := range c.missing {
		if c.Blocked == nil {
			c.create(node)
		}
	}
}

// reclaim waits for the server, whose agent has by then set aside what the claims held.
func (c *cluster) reclaim() {
	for _, m := range c.answering {
		if c.anyClaim(m.Name, retired) || m.Node.Spec.StartEmpty {
			c.do(Step{Action: Reclaim, On: m})
		}
	}
}
