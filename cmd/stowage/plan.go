package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"stowage.dev/stowage/internal/draw"
	"stowage.dev/stowage/internal/plan"
	"stowage.dev/stowage/numa"
)

func newPlanCommand() *cobra.Command {
	var root string
	var source configFlags
	var manifests []string
	cmd := &cobra.Command{
		Use:   "plan --config FILE -f MANIFESTS",
		Short: "Show where pods would run on a machine, and why",
		Long: `Show where pods would run on a machine, and why. It needs no agent or cluster.

It takes Pods, Deployments, StatefulSets, Jobs and Lists in file order, one step
for each pod. A pod named again is a resize; with metadata.deletionTimestamp it
is a removal. A refused step changes nothing and makes the exit code 1.`,
		Example: `  stowage plan --config stowage.yaml -f pods.yaml
  stowage plan --config stowage.yaml --node-pool gpu --root gpu-node.tar.gz -f pods.yaml -o svg > plan.svg
  kubectl get pods -A --field-selector spec.nodeName=node-1 -o yaml |
    stowage plan --root node-1.tar.gz --config stowage.yaml -f -`,
		Args: cobra.NoArgs,
	}
	addRootFlag(cmd, &root)
	cmd.Flags().StringVar(&source.file, "config", "", "configuration `FILE`")
	source.add(cmd)
	cmd.Flags().StringArrayVarP(&manifests, "filename", "f", nil, "file or folder of manifests, or - for standard input; may be repeated")
	output := addOutputFlag(cmd, "text", "json", "svg")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if source.file == "" || len(manifests) == 0 {
			return usageError{errors.New("give both --config FILE and -f MANIFESTS")}
		}
		h, err := openHost(cmd, root, source)
		if err != nil {
			return err
		}
		files, err := readManifests(cmd.InOrStdin(), manifests)
		if err != nil {
			return err
		}
		pods, notes, err := plan.Read(files...)
		for _, note := range notes {
			cmd.PrintErrln("note:", draw.Plain(note))
		}
		if err != nil {
			return errors.New(draw.Plain(err.Error()))
		}
		result, err := plan.Play(plan.Node{Machine: h.machine, Policy: h.policy(), Root: h.files, AllowResizeMove: h.settings.AllowResizeMove}, pods)
		if err != nil {
			return err
		}
		if err := writePlan(cmd.OutOrStdout(), output.format, h.machine, result); err != nil || result.Refused() == 0 {
			return err
		}
		return fmt.Errorf("%d of %d steps refused", result.Refused(), len(result.Steps))
	}
	return cmd
}

// readManifests takes of a folder the YAML and JSON files that are directly in it, as kubectl does.
func readManifests(stdin io.Reader, paths []string) ([]plan.File, error) {
	var files []plan.File
	for _, path := range paths {
		if path == "-" {
			data, err := io.ReadAll(stdin)
			if err != nil {
				return nil, fmt.Errorf("read standard input: %w", err)
			}
			files = append(files, plan.File{Name: "standard input", Data: data})
			continue
		}
		names := []string{path}
		if entries, err := os.ReadDir(path); err == nil {
			names = nil
			for _, entry := range entries {
				if !entry.IsDir() && slices.Contains([]string{".yaml", ".yml", ".json"}, filepath.Ext(entry.Name())) {
					names = append(names, filepath.Join(path, entry.Name()))
				}
			}
		}
		for _, name := range names {
			data, err := os.ReadFile(name)
			if err != nil {
				return nil, fmt.Errorf("read manifests: %w", err)
			}
			files = append(files, plan.File{Name: name, Data: data})
		}
	}
	return files, nil
}

func writePlan(w io.Writer, format string, m *numa.Machine, result plan.Plan) error {
	switch format {
	case "json":
		return writeJSON(w, result)
	case "svg":
		return draw.SVG(w, m, result.Owners())
	}
	if err := result.WriteSteps(w, draw.StyleFor(w)); err != nil {
		return err
	}
	if _, err := fmt.Fprintln(w); err != nil {
		return err
	}
	return draw.Text(w, m, result.Owners(), draw.StyleFor(w))
}
