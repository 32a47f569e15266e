package doctor

import (
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/version"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/volume/model"
	"stowage.dev/stowage/internal/webhookcheck"
)

type fact func(*Facts)

func operator(args ...string) *Operator {
	o := &Operator{&appsv1.Deployment{}}
	o.Spec.Replicas, o.Status.ReadyReplicas, o.Spec.Template.Spec.Containers = new(int32(2)), 2, []corev1.Container{{Args: args}}
	return o
}

func installed(args ...string) fact {
	return func(f *Facts) {
		f.HasCRDs, f.Operator, f.Webhook.Answer = true, operator(args...), report.Report{Reason: v1alpha1.ReasonReached}
	}
}

func ready(pods int32) fact { return func(f *Facts) { f.Operator.Status.ReadyReplicas = pods } }

func on(release string, daemonSets ...string) fact {
	return func(f *Facts) {
		f.Kubernetes = release
		for _, name := range daemonSets {
			f.Webhook.DaemonSets = append(f.Webhook.DaemonSets, appsv1.DaemonSet{
				ObjectMeta: metav1.ObjectMeta{Name: name}, Status: appsv1.DaemonSetStatus{DesiredNumberScheduled: 3},
			})
		}
	}
}

func kubelet(config KubeletConfig) fact { return func(f *Facts) { f.Kubelets.Config = &config } }

func request(node, certificate string) fact {
	return func(f *Facts) {
		var r certificatesv1.CertificateSigningRequest
		r.Spec.Username, r.Status.Certificate = "system:node:"+node, []byte(certificate)
		f.Kubelets.Requests = append(f.Kubelets.Requests, r)
	}
}

func measured(f *Facts) {
	f.Policies = append(f.Policies, v1alpha1.VolumePolicy{Status: v1alpha1.VolumePolicyStatus{Claims: []v1alpha1.ClaimStatus{{Usage: &v1alpha1.Usage{}}}}})
}

func gap(f *Facts) {
	f.Policies = append(f.Policies, v1alpha1.VolumePolicy{Status: v1alpha1.VolumePolicyStatus{Conditions: []metav1.Condition{
		{Type: v1alpha1.ConditionUsageKnown, Reason: v1alpha1.ReasonStatisticsMissing, Message: "Open the port."},
	}}})
}

func TestFindings(t *testing.T) {
	const eks = "v1.33.5-eks-3025e55"
	var tokenless KubeletConfig
	tokenless.Authentication.Webhook.Enabled = new(false)
	refusedPod := func(f *Facts) {
		f.Operator.Spec.Template.Spec.HostNetwork = true
		f.Operator.Status.Conditions = []appsv1.DeploymentCondition{{Type: appsv1.DeploymentReplicaFailure, Status: corev1.ConditionTrue, Message: "violates PodSecurity"}}
	}
	parkFirst := func(f *Facts) { f.Webhook.DaemonSets[0].Status.DesiredNumberScheduled = 0 }
	notTried := func(f *Facts) { f.Webhook.Answer = webhookcheck.NotTried }
	lacksOne := func(f *Facts) { f.Rights.Operator = []Right{{Verb: "list", Resource: "services"}} }
	newerPlugin := func(f *Facts) { f.Plugin = "9.0.0" }
	openShift := func(f *Facts) {
		f.Kubelets.OpenShift, f.Kubelets.Config = true, &KubeletConfig{ServerTLSBootstrap: true}
	}
	denied := func(f *Facts) {
		f.Kubelets.Requests[0].Status.Conditions = []certificatesv1.CertificateSigningRequestCondition{{Type: certificatesv1.CertificateDenied}}
	}
	for name, c := range map[string]struct {
		facts  []fact
		check  string
		result Result
		says   string
	}{
		"an old cluster":         {[]fact{on("v1.29.9")}, "Kubernetes", Failed, "1.30"},
		"the oldest, on EKS":     {[]fact{on("v1.30.0-eks-1")}, "Kubernetes", OK, ""},
		"a running operator":     {[]fact{installed()}, "Operator", OK, "Ready"},
		"a refused pod":          {[]fact{installed(), ready(1), refusedPod}, "Operator", Warning, "violates PodSecurity. With hostNetwork"},
		"another release":        {[]fact{installed(), newerPlugin}, "Operator", Warning, "this plugin's, 9.0.0"},
		"no CRDs":                {[]fact{installed(), func(f *Facts) { f.HasCRDs = false }}, "Operator", Failed, "crds.install"},
		"policies left behind":   {[]fact{measured}, "Operator", Failed, "nothing acts"},
		"GKE":                    {[]fact{on("v1.33.5-gke.1080000")}, "Webhook", OK, "10250"},
		"EKS with Calico":        {[]fact{on(eks, "calico-node")}, "Webhook", Warning, "hostNetwork=true"},
		"Calico for policy only": {[]fact{on(eks, "aws-node", "calico-node")}, "Webhook", OK, "VPC CNI"},
		"Calico elsewhere":       {[]fact{on("v1.34.0", "calico-node")}, "Webhook", Unknown, "again after the install"},
		"Fargate":                {[]fact{on(eks, "aws-node"), func(f *Facts) { f.Webhook.Fargate = true }}, "Webhook", Warning, "webhook.port"},

		"the VPC CNI on no node":  {[]fact{on(eks, "aws-node", "cilium"), parkFirst}, "Webhook", Warning, "hostNetwork=true"},
		"a served namespace":      {[]fact{installed("--watch-namespaces=shop,billing")}, "Operator", OK, "Ready"},
		"one that is not served":  {[]fact{installed("--watch-namespaces=billing")}, "Operator", Warning, "add shop to the chart's watchNamespaces"},
		"no webhooks":             {[]fact{installed(), notTried}, "Webhook", Failed, "is missing"},
		"a right is gone":         {[]fact{installed(), lacksOne}, "The operator's rights", Failed, "list services"},
		"a release with no check": {[]fact{installed(), notTried, newerPlugin}, "Webhook", Unknown, "after the upgrade"},
		"and with fewer rights":   {[]fact{installed(), lacksOne, newerPlugin}, "The operator's rights", Unknown, "list services"},

		"OpenShift":              {[]fact{openShift}, "Statistics", Warning, "kubelet-serving-ca"},
		"OpenShift, with its CA": {[]fact{installed("--usage-ca-file=/ca"), openShift}, "Statistics", Unknown, "CA of your own"},
		"an approver denies":     {[]fact{kubelet(KubeletConfig{ServerTLSBootstrap: true}), request("a", ""), denied}, "Statistics", Warning, "node a waits"},
		"kind":                   {[]fact{kubelet(KubeletConfig{TLSCertFile: selfSignedFile})}, "Statistics", Warning, "selfSigned=true"},
		"kind, with defaults":    {[]fact{installed(), kubelet(KubeletConfig{})}, "Statistics", Failed, "selfSigned=true"},
		"kind, with the value":   {[]fact{installed("--usage-insecure-skip-verify"), kubelet(KubeletConfig{})}, "Statistics", OK, "not checked"},
		"a certificate on disk":  {[]fact{kubelet(KubeletConfig{TLSCertFile: "/etc/kubelet.crt"})}, "Statistics", Unknown, "serve /etc/kubelet.crt"},
		"bootstrapped":           {[]fact{kubelet(KubeletConfig{ServerTLSBootstrap: true}), request("a", "issued"), request("a", "")}, "Statistics", OK, "from the cluster"},
		"nobody approves":        {[]fact{kubelet(KubeletConfig{ServerTLSBootstrap: true}), request("a", "issued"), request("b", "")}, "Statistics", Warning, "node b waits"},
		"no tokens":              {[]fact{installed("--usage-insecure-skip-verify"), kubelet(tokenless)}, "Statistics", Failed, "authentication.webhook"},
		"Prometheus":             {[]fact{installed("--prometheus-url=http://a"), kubelet(KubeletConfig{})}, "Statistics", Unknown, "Prometheus"},
		"a CA of one's own":      {[]fact{installed("--usage-ca-file=/ca"), kubelet(KubeletConfig{})}, "Statistics", Unknown, "CA of your own"},
		"the operator has some":  {[]fact{installed(), kubelet(KubeletConfig{}), measured}, "Statistics", OK, "reach the operator"},
		"it had, and is down":    {[]fact{installed(), ready(0), measured}, "Statistics", Unknown, "To find out"},
		"it has none":            {[]fact{installed(), gap}, "Statistics", Failed, "Open the port."},
		"it lacks some policy's": {[]fact{installed(), gap, measured}, "Statistics", Warning, "1 of 2"},
	} {
		f := Facts{Namespace: "shop", Kubernetes: "v1.34.3", OldestKubernetes: version.MajorMinor(1, 30)}
		for _, add := range c.facts {
			add(&f)
		}
		findings := Diagnose(f).Findings
		got := findings[slices.IndexFunc(findings, func(f Finding) bool { return f.Check == c.check })]
		if got.Result != c.result || !strings.Contains(got.Message, c.says) {
			t.Errorf("%s: got %+v, want %s and %q", name, got, c.result, c.says)
		}
	}
}

func TestClasses(t *testing.T) {
	const ebs, linode, localPath = "ebs.csi.aws.com", "linodebs.csi.linode.com", "rancher.io/local-path"
	storage := Storage{Classes: model.Classes{OnlineProvisioners: []string{ebs, "topolvm.io"}}}
	for _, c := range []struct {
		provisioner, annotation string
		expands                 bool
		grows                   string
		result                  Result
		says                    string
	}{
		{ebs, "", true, "online", OK, "four times"},
		{ebs, "", false, "move", Warning, `"allowVolumeExpansion":true`},
		{ebs, "Offline", true, "restart", Warning, "expansion=Online"},
		{"topolvm.io", "", true, "online", Warning, "down for the whole copy"},
		{linode, "", true, "restart", Warning, "only detached volumes: give the policy allow: Restart"},
		{linode, "Online", true, "online", Warning, "expansion=Offline"},
		{localPath, "", false, "move", Warning, "allow: Move"},
		{localPath, "", true, "never", Warning, `"allowVolumeExpansion":false`},
		{localPath, "Online", true, "online", OK, "while their pods run"},
		{localPath, "Online", false, "move", Warning, "If its driver can expand"},
		{"example.com", "", true, "restart", Warning, "If its driver can grow an attached volume"},
		{"example.com", "Online", true, "online", OK, ""},
		{"example.com", "", false, "move", Warning, "If its driver can expand"},
	} {
		row, finding := storage.judge(&storagev1.StorageClass{
			ObjectMeta:  metav1.ObjectMeta{Annotations: map[string]string{v1alpha1.ExpansionAnnotation: c.annotation}},
			Provisioner: c.provisioner, AllowVolumeExpansion: &c.expands,
		})
		if row.Grows != c.grows || finding.Result != c.result || !strings.Contains(finding.Message, c.says) {
			t.Errorf("%+v: got %+v and %+v", c, row, finding)
		}
	}
}

func TestTheOperatorNeedsWhatItsFlagsCallFor(t *testing.T) {
	stats, secrets := Right{Verb: "get", Resource: "nodes", Subresource: "stats"}, Right{Verb: "get", Resource: "secrets"}
	token := Right{Namespace: "own", Verb: "create", Resource: "serviceaccounts", Subresource: "token", Name: "stowage-statistics"}
	for args, want := range map[string][3]bool{
		"":                             {true, true, false},
		"--usage-insecure-skip-verify": {true, true, true},
		"--watch-namespaces=a,b":       {false, false, false},
		"--prometheus-url=http://a --usage-insecure-skip-verify":        {false, true, false},
		"--disable-controllers=valkey --disable-controllers=etcd,vault": {true, false, false},
	} {
		needed, err := operator(strings.Fields(args)...).Needs("own")
		if got := [3]bool{slices.Contains(needed, stats), slices.Contains(needed, secrets), slices.Contains(needed, token)}; err != nil || got != want {
			t.Errorf("%q: whether it needs statistics, all Secrets and a token: %v, %v", args, got, err)
		}
	}
}
