package plan

import (
	"bytes"
	"cmp"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/kit/pick"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/valkey/manifest"
	"stowage.dev/stowage/internal/workload"
)

// PrimaryVersions are those of the servers that take writes.
func (st State) PrimaryVersions() (versions []string) {
	for _, m := range pick.Where(st.Members, (*Member).Serves) {
		versions = append(versions, m.Server.Version)
	}
	return versions
}

// Downgrade is the stall for a declared image that is older than the data. The servers that run it tell, and else its tag.
func (st State) Downgrade() *report.Report {
	product, data := manifest.Products[st.Cluster.Spec.Engine], st.Cluster.Status.DataVersion
	image := st.imageOf(st.Cluster.Spec.ValkeyServer)
	running := pick.Where(st.Members, func(m *Member) bool {
		return m.Server != nil && !stalePod(m) && st.imageOf(m.Node.Spec.Server) == image
	})
	if len(running) == 0 {
		return product.DowngradeByTag(st.Cluster, data, image)
	}
	var stall *report.Report
	for _, m := range running {
		found := product.Downgrade(st.Cluster, data, m.Server.Version)
		if found == nil {
			return nil // The tag has moved on, and the others have yet to restart.
		}
		stall = cmp.Or(stall, found)
	}
	return stall
}

// imageOf asks the template where podTemplate may set the image.
func (st State) imageOf(server v1alpha1.ValkeyServer) string {
	if server.PodTemplate == nil || !bytes.Contains(server.PodTemplate.Raw, []byte(`"image"`)) {
		return cmp.Or(server.Image, st.Cluster.Status.DefaultImage)
	}
	template, err := manifest.PodTemplate(st.Cluster, &v1alpha1.ValkeyNode{Spec: v1alpha1.ValkeyNodeSpec{Server: server}}, workload.Platform{})
	if err != nil {
		return ""
	}
	return template.Spec.Containers[0].Image
}
