package cluster

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"stowage.dev/stowage/internal/cli/draw"
	"stowage.dev/stowage/internal/report"
)

// Trial is what enforcing would do to the nodes that observe. The JSON is stable.
type Trial struct {
	// Observing counts those nodes, and Others the rest that answered.
	Observing int `json:"observing"`
	Others    int `json:"others"`
	// Granted get their first grant, Moved leave the one that they have, and Short do not get what they ask for.
	Granted []PinnedContainer `json:"granted"`
	Moved   []PinnedContainer `json:"moved"`
	Short   []PinnedContainer `json:"short"`
	Images  []DueImage        `json:"images"`
	// CannotComply are the nodes on which some setting would not hold.
	CannotComply []NodeFault  `json:"cannotComply"`
	Unanswered   []Unanswered `json:"unanswered"`
}

// DueImage would be removed.
type DueImage struct {
	Node      string `json:"node"`
	Name      string `json:"name"`
	SizeBytes uint64 `json:"sizeBytes"`
}

// NodeFault is why a node cannot comply.
type NodeFault struct {
	Node    string `json:"node"`
	Message string `json:"message"`
}

// Trial asks the agents of the nodes that a label selector matches.
func (c *Cluster) Trial(ctx context.Context, selector string) (trial Trial, err error) {
	nodes, err := c.Nodes(ctx, selector)
	var names []string
	for _, node := range nodes {
		names = append(names, node.Name)
	}
	type answer struct {
		status report.Status
		images report.Images
	}
	var answers []answer
	answers, trial.Unanswered = eachNode(ctx, names, func(ctx context.Context, node string) (a answer, err error) {
		a.status, err = Ask[report.Status](ctx, c, node, "status")
		if err == nil && a.status.Mode == "observe" && slices.Contains(a.status.Duties, "images") {
			a.images, err = Ask[report.Images](ctx, c, node, "images")
		}
		return a, err
	})
	for _, a := range answers {
		trial.add(a.status, a.images)
	}
	return trial, err
}

func (t *Trial) add(status report.Status, images report.Images) {
	if status.Mode != "observe" {
		t.Others++
		return
	}
	t.Observing++
	for _, change := range status.CPUs.Trial {
		namespace, name, _ := strings.Cut(change.Pod, "/")
		row := PinnedContainer{Namespace: namespace, Pod: name, Container: change.Container, Node: status.Node, CPUs: change.CPUs, State: "Observed", Message: change.Lacks}
		switch {
		case change.Lacks != "":
			t.Short = append(t.Short, row)
		case change.From.IsEmpty():
			t.Granted = append(t.Granted, row)
		default:
			row.Message = "from CPUs " + change.From.String()
			t.Moved = append(t.Moved, row)
		}
	}
	for _, image := range images.Images {
		if image.Remove {
			t.Images = append(t.Images, DueImage{status.Node, append(image.Tags, image.ID)[0], image.SizeBytes})
		}
	}
	fault := func(holds bool, message string) {
		if holds {
			t.CannotComply = append(t.CannotComply, NodeFault{status.Node, message})
		}
	}
	fault(!status.Ready, status.Message)
	fault(images.Error != "", images.Error)
	fault(status.CPUs.GrantsThrough == "kubelet", "the kubelet runs the static CPU policy; see `stowage migrate --dry-run`")
	fault(status.CPUs.GrantsThrough == "CRI", "the runtime offers no NRI, so grants would come late and none could be refused")
	fault(status.Pulls.Obstacle != "", "the pull gate cannot be installed: "+status.Pulls.Obstacle)
}

// Write shows a few of each kind, and counts the rest.
func (t Trial) Write(w io.Writer) error {
	const most = 10
	text := fmt.Sprintf("Nodes that observe: %d of %d\n", t.Observing, t.Observing+t.Others+len(t.Unanswered))
	section := func(title string, count int, line func(i int) string) {
		text += fmt.Sprintf("%s: %d\n", title, count)
		for i := range min(count, most) {
			text += "  " + draw.Plain(strings.TrimSpace(line(i))) + "\n"
		}
		if count > most {
			text += fmt.Sprintf("  and %d more, which -o json lists\n", count-most)
		}
	}
	containers := func(title string, rows []PinnedContainer) {
		section(title, len(rows), func(i int) string {
			row := rows[i]
			return fmt.Sprintf("%s/%s/%s on %s: CPUs %s %s", row.Namespace, row.Pod, row.Container, row.Node, cmp.Or(row.CPUs.String(), "shared;"), row.Message)
		})
	}
	containers("Containers that would get a grant", t.Granted)
	containers("Containers that would move", t.Moved)
	containers("Containers that would fall short", t.Short)
	section("Images that would go", len(t.Images), func(i int) string { return t.Images[i].Name + " on " + t.Images[i].Node })
	section("Nodes that cannot comply", len(t.CannotComply), func(i int) string { return t.CannotComply[i].Node + ": " + t.CannotComply[i].Message })
	section("Nodes that did not answer", len(t.Unanswered), func(i int) string { return t.Unanswered[i].Node + ": " + t.Unanswered[i].Error })
	_, err := io.WriteString(w, text)
	return err
}
