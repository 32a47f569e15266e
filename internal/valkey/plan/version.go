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
func (w World) PrimaryVersions() (versions []string) {
	for _, m := range pick.Where(w.Members, (*Member).Serves) {
		versions = append(versions, m.Server.Version)
	}
	return versions
}

// Downgrade is the stall for a declared image that is older than the data. The servers that run it tell, and else its tag.
func (w World) Downgrade() *report.Report {
	product, data := manifest.Products[w.Cluster.Spec.Engine], w.Cluster.Status.DataVersion
	image := w.imageOf(w.Cluster.Spec.ValkeyServer)
	running := pick.Where(w.Members, func(m *Member) bool { return m.Server != nil && !stalePod(m) && w.imageOf(m.Node.Spec.Server) == image })
	if len(running) == 0 {
		return product.DowngradeByTag(w.Cluster, data, image)
	}
	var stall *report.Report
	for _, m := range running {
		found := product.Downgrade(w.Cluster, data, m.Server.Version)
		if found == nil {
			return nil // The tag has moved on, and the others have yet to restart.
		}
		stall = cmp.Or(stall, found)
	}
	return stall
}

// imageOf asks the template where podTemplate may set the image.
func (w World) imageOf(server v1alpha1.ValkeyServer) string {
	if server.PodTemplate == nil || !bytes.Contains(server.PodTemplate.Raw, []byte(`"image"`)) {
		return cmp.Or(server.Image, w.Cluster.Status.DefaultImage)
	}
	template, err := manifest.PodTemplate(w.Cluster, &v1alpha1.ValkeyNode{Spec: v1alpha1.ValkeyNodeSpec{Server: server}}, workload.Site{})
	if err != nil {
		return ""
	}
	return template.Spec.Containers[0].Image
}
