package e2e

import (
	"context"
	"errors"
	"fmt"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	schedulingv1beta1 "k8s.io/api/scheduling/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/test/lab"
	"stowage.dev/stowage/test/lab/registry"
)

// createForeignJob asks for all the CPUs that are left, so no other step could pass if it got them.
func (c crowded) createForeignJob() (name string) {
	c.createJob("foreign", batchv1.JobSpec{ManagedBy: new("example.com/queue"), Template: template("foreign", "5")})
	return "foreign"
}

func (c crowded) requireIdle(name string) {
	job, err := c.Client.BatchV1().Jobs(metav1.NamespaceDefault).Get(c.ctx, name, metav1.GetOptions{})
	c.must(err)
	if job.Status.StartTime != nil {
		c.t.Errorf("it has started: %s", &job.Status)
	}
	c.requirePinned(c.awaitReplicas(name, 0))
}

func (c crowded) resumeJob() {
	const zone = "lab-a"
	c.cleanup(func(ctx context.Context) error {
		_, err := c.Kubectl(ctx, "label", "node", lab.NodeName, corev1.LabelTopologyZone+"-")
		return err
	})
	c.kubectl("label", "node", lab.NodeName, corev1.LabelTopologyZone+"="+zone, "--overwrite")
	pod := template("batch", "1")
	field := &corev1.ObjectFieldSelector{FieldPath: "metadata.labels['" + corev1.LabelTopologyZone + "']"}
	pod.Spec.Containers[0].Env = []corev1.EnvVar{{Name: "ZONE", ValueFrom: &corev1.EnvVarSource{FieldRef: field}}}
	c.removeAtEnd("job/batch")
	c.createJob("batch", batchv1.JobSpec{Suspend: new(true), Template: pod})
	c.kubectl("wait", "job/batch", "--for=condition=Suspended", "--timeout=4m")
	c.kubectl("patch", "job/batch", "--patch", `{"spec":{"template":{"spec":{"containers":[{"name":"c","resources":`+both("cpu", "3")+`}]}}}}`)
	c.kubectl("patch", "job/batch", "--patch", `{"spec":{"suspend":false}}`)

	pods := c.awaitReplicas("batch", 1)
	cpus := c.requirePinned(pods).union()
	seen := c.kubectl("exec", pods[0].Name, "--", "sh", "-c", "echo $ZONE; cat /run/stowage/cpus")
	if cpus.Len() != 3 || seen != zone+"\n"+cpus.String() {
		c.t.Errorf("it runs on CPUs %s, want 3, and sees %q", cpus, seen)
	}
}

// startGang holds the image back until every member has asked for it.
func (c crowded) startGang() {
	const size = 3
	image := c.offer("gang", c.runnable("gang"), registry.Options{Held: true})
	c.removeAtEnd("podgroups.scheduling.k8s.io/gang")
	_, err := c.Client.SchedulingV1beta1().PodGroups(metav1.NamespaceDefault).Create(c.ctx, &schedulingv1beta1.PodGroup{
		ObjectMeta: metav1.ObjectMeta{Name: "gang"},
		Spec:       schedulingv1beta1.PodGroupSpec{SchedulingPolicy: schedulingv1beta1.PodGroupSchedulingPolicy{Gang: &schedulingv1beta1.GangSchedulingPolicy{MinCount: size}}},
	}, metav1.CreateOptions{})
	c.must(err)
	var members []*corev1.Pod
	for i := range size {
		spec := template("gang", "1")
		pod := &corev1.Pod{ObjectMeta: spec.ObjectMeta, Spec: spec.Spec}
		pod.Namespace, pod.Name = metav1.NamespaceDefault, fmt.Sprint("gang-", i)
		pod.Spec.Containers[0].Image, pod.Spec.SchedulingGroup = image.Reference, &corev1.PodSchedulingGroup{PodGroupName: new("gang")}
		members = append(members, pod)
	}
	c.create(members[1:]...)
	c.requirePinned(nil) // which gives the scheduler time to go wrong
	if c.must(c.Refresh(c.ctx, members[1])); members[1].Spec.NodeName != "" {
		c.t.Error("a member was scheduled before the gang was whole")
	}
	c.create(members[0])
	c.eventually("every member to wait for one pull", func() error {
		all, err := c.images()
		return errors.Join(err, unless(len(all.Pulls) == 1 && all.Pulls[0].Callers == size, "the gate has %+v", all.Pulls))
	})
	image.Release()
	c.requirePinned(c.awaitReplicas("gang", size))
	if counts := image.Counts(); counts != (registry.Counts{Pulls: 1, Downloads: 1}) {
		c.t.Errorf("the registry counted %+v", counts)
	}
}

func (n *node) createJob(name string, spec batchv1.JobSpec) {
	spec.Template.Spec.RestartPolicy = corev1.RestartPolicyNever
	_, err := n.Client.BatchV1().Jobs(metav1.NamespaceDefault).Create(n.ctx, &batchv1.Job{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: spec}, metav1.CreateOptions{})
	n.must(err)
}
