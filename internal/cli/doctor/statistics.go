package doctor

import (
	"slices"
	"strings"

	certificatesv1 "k8s.io/api/certificates/v1"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/volume/autosize"
)

// Kubelets is what the cluster shows of their certificates.
type Kubelets struct {
	// Config is nil if none could be read. Source says whose it is.
	Config *KubeletConfig
	Source string
	// Requests are those for serving certificates. Kubernetes removes one an hour after it is issued.
	Requests []certificatesv1.CertificateSigningRequest
	// OpenShift signs those with a CA that it does not give to pods.
	OpenShift bool
}

// KubeletConfig is the part of a KubeletConfiguration that bears on statistics.
type KubeletConfig struct {
	ServerTLSBootstrap bool   `json:"serverTLSBootstrap"`
	TLSCertFile        string `json:"tlsCertFile"`
	Authentication     struct {
		Webhook struct {
			Enabled *bool `json:"enabled"`
		} `json:"webhook"`
	} `json:"authentication"`
}

// selfSignedFile is where a kubelet that is given no certificate puts its own.
const selfSignedFile = "/var/lib/kubelet/pki/kubelet.crt"

const findOut = "To find out once Stowage runs, give a running StatefulSet a VolumePolicy, which changes nothing by itself, and run this again in two minutes."

func (f Facts) statistics() Finding {
	if finding, known := f.measured(); known {
		return finding
	}
	switch {
	case f.Operator == nil && f.Installed():
		return Unknown.because("No policy that you may read has statistics, and you may not read Stowage's Deployment, which names their source. %s", findOut)
	case f.Operator.has("prometheus-url"):
		return Unknown.because("They come from Prometheus, and no policy has statistics yet. %s", findOut)
	}
	finding := f.Kubelets.foresee(f.Operator)
	if finding.Result == Failed && f.Operator == nil {
		finding.Result = Warning // The install can still have that value.
	}
	return finding
}

// measured takes the word of an operator that runs. One policy's gap says little about the cluster if another has statistics.
func (f Facts) measured() (finding Finding, known bool) {
	if !f.Installed() || (f.Operator != nil && f.Operator.Status.ReadyReplicas == 0) {
		return finding, false
	}
	var gaps []string
	var measured bool
	for _, policy := range f.Policies {
		if gap, has := autosize.LastGap(policy.Status); has {
			gaps = append(gaps, "Policy "+policy.Namespace+"/"+policy.Name+" says: "+gap)
			continue
		}
		measured = measured || slices.ContainsFunc(policy.Status.Claims, func(row v1alpha1.ClaimStatus) bool { return row.Usage != nil && !row.Idle })
	}
	switch {
	case len(gaps) > 0 && measured:
		return Warning.because("They reach the operator, but not for %d of %d policies. %s", len(gaps), len(f.Policies), gaps[0]), true
	case len(gaps) > 0:
		return Failed.because("No policy has statistics, so autoGrow cannot act. %s", gaps[0]), true
	default:
		return OK.because("They reach the operator."), measured
	}
}

func (k Kubelets) foresee(operator *Operator) Finding {
	config := k.Config
	if config != nil && config.Authentication.Webhook.Enabled != nil && !*config.Authentication.Webhook.Enabled {
		return Failed.because("According to %s, kubelets accept no token, so autoGrow cannot act. Turn on their authentication.webhook, or set the chart value usage.prometheus.url.", k.Source)
	}
	waiting, issued := k.waiting()
	switch {
	case waiting != "":
		return Failed.because("The kubelet of node %s waits for its serving certificate. Find its request with `kubectl get csr`. "+
			"If that is Pending, check it and run `kubectl certificate approve` on it. Otherwise correct the approver or the signer.", waiting)
	case operator.has("usage-insecure-skip-verify"):
		return OK.because("Kubelets' certificates are not checked, so any will do. No policy has statistics yet.")
	case operator.has("usage-ca-file"):
		return Unknown.because("Kubelets' certificates are checked against a CA of your own. %s", findOut)
	case k.OpenShift:
		return Failed.because("OpenShift does not give pods the kubelets' CA, so autoGrow cannot act unless the chart has --set usage.kubelet.selfSigned=true, " +
			"or in usage.tls.caConfigMap a current copy of ConfigMap openshift-config-managed/kubelet-serving-ca.")
	case issued || (config != nil && config.ServerTLSBootstrap):
		return OK.because("Kubelets get their certificates from the cluster, so the defaults should work.")
	case config != nil && (config.TLSCertFile == "" || config.TLSCertFile == selfSignedFile):
		return Failed.because("According to %s, kubelets sign their own certificates, so autoGrow cannot act unless the chart has --set usage.kubelet.selfSigned=true.", k.Source)
	case config != nil:
		return Unknown.because("According to %s, kubelets serve %s. Unless the cluster's CA has signed that, the chart needs usage.tls.ca or usage.kubelet.selfSigned=true. %s",
			k.Source, config.TLSCertFile, findOut)
	default:
		return Unknown.because("Nothing that you may read shows who signs the kubelets' certificates. If they are self-signed, the chart needs --set usage.kubelet.selfSigned=true. %s", findOut)
	}
}

// waiting names a node that has asked and been issued nothing, and reports whether any has a certificate.
func (k Kubelets) waiting() (node string, issued bool) {
	served := map[string]bool{}
	for _, r := range k.Requests {
		if len(r.Status.Certificate) > 0 {
			served[r.Spec.Username] = true
		}
	}
	for _, r := range k.Requests {
		if name, isNode := strings.CutPrefix(r.Spec.Username, "system:node:"); isNode && !served[r.Spec.Username] {
			node = name
		}
	}
	return node, len(served) > 0
}
