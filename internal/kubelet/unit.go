package kubelet

import (
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
)

// DefaultUnit runs the kubelet on most hosts.
const DefaultUnit = "kubelet.service"

// unitDirs are where systemd looks for units, from the lowest priority.
var unitDirs = []string{"/lib/systemd/system", "/usr/lib/systemd/system", "/usr/local/lib/systemd/system", "/run/systemd/system", "/etc/systemd/system"}

var serviceInCgroup = regexp.MustCompile(`(?m)/([^/\n]+\.service)$`)

// ServiceOf returns the systemd service in whose cgroup a process runs, or "".
func ServiceOf(root fs.FS, pid int) string {
	cgroups, _ := fs.ReadFile(root, fmt.Sprintf("proc/%d/cgroup", pid))
	if match := serviceInCgroup.FindSubmatch(cgroups); match != nil {
		return string(match[1])
	}
	return ""
}

// Next returns the kubelet that a restart of its unit would start, from the unit's files as they are now.
// It returns k where those do not show the kubelet's command line, as when the unit runs a script.
func (k *Kubelet) Next() *Kubelet {
	// A kubelet can move itself out of its unit's cgroup.
	for _, unit := range []string{k.service, DefaultUnit} {
		args, workDir := k.commandOf(unit)
		at := slices.IndexFunc(args, func(arg string) bool { return isKubelet(path.Base(arg)) })
		if at < 0 {
			continue
		}
		next := &Kubelet{Args: args[at:], Flags: parseFlags(args[at+1:]), files: k.files}
		// No kubelet starts on files or flags that do not parse, and so none admits a pod.
		if next, err := next.read(workDir); err == nil {
			return next
		}
	}
	return k
}

// commandOf returns the words of a service's ExecStart with their variables expanded, and its working folder.
func (k *Kubelet) commandOf(unit string) (args []string, workDir string) {
	var command string
	var assignments, files []string
	for _, name := range k.unitFiles(unit) {
		for _, line := range k.linesOf(name) {
			key, value, _ := strings.Cut(line, "=")
			switch key, value = strings.TrimSpace(key), strings.TrimSpace(value); {
			case key == "ExecStart":
				command = value
			case key == "WorkingDirectory":
				workDir = strings.TrimPrefix(value, "-")
			case key == "Environment" && value == "":
				assignments = nil
			case key == "Environment":
				assignments = append(assignments, splitWords(value)...)
			case key == "EnvironmentFile" && value == "":
				files = nil
			case key == "EnvironmentFile":
				files = append(files, strings.TrimPrefix(value, "-"))
			}
		}
	}
	env := map[string]string{}
	for _, assignment := range assignments {
		name, value, _ := strings.Cut(assignment, "=")
		env[name] = value
	}
	for _, file := range files { // which win over Environment, wherever they stand
		for _, line := range k.linesOf(file) {
			name, value, _ := strings.Cut(line, "=")
			env[strings.TrimSpace(name)] = strings.Join(splitWords(value), " ")
		}
	}
	return expand(splitWords(strings.TrimLeft(command, "@-:+!")), env), workDir
}

// expand follows systemd: a word that is only $NAME becomes the words of the value, and any other stays one word.
// The script of `sh -c` is read as a command line too.
func expand(command []string, env map[string]string) (args []string) {
	if len(command) == 3 && strings.HasSuffix(command[0], "sh") && command[1] == "-c" {
		return splitWords(os.Expand(strings.ReplaceAll(command[2], "$$", "$"), func(name string) string { return env[name] }))
	}
	for _, word := range command {
		if name, bare := strings.CutPrefix(word, "$"); bare && !strings.HasPrefix(name, "{") {
			args = append(args, splitWords(env[name])...)
		} else {
			args = append(args, os.Expand(word, func(name string) string { return env[name] }))
		}
	}
	return args
}

var wordPattern = regexp.MustCompile(`(?:"(?:\\.|[^"\\])*"|'[^']*'|[^\s"'])+`)

// splitWords splits text at the spaces outside quotes, and removes the quotes.
func splitWords(text string) (all []string) {
	for _, quoted := range wordPattern.FindAllString(text, -1) {
		var word strings.Builder
		var quote rune
		escaped := false
		for _, r := range quoted {
			switch {
			case escaped:
				word.WriteRune(r)
				escaped = false
			case r == '\\' && quote != '\'':
				escaped = true
			case r == quote:
				quote = 0
			case quote == 0 && (r == '"' || r == '\''):
				quote = r
			default:
				word.WriteRune(r)
			}
		}
		all = append(all, word.String())
	}
	return all
}

// unitFiles returns a unit and then its drop-ins, in the order in which systemd reads them.
func (k *Kubelet) unitFiles(unit string) []string {
	files := map[string]string{}
	for _, dir := range unitDirs {
		if _, err := k.ReadFile(path.Join(dir, unit)); err == nil {
			files[""] = path.Join(dir, unit)
		}
		dropIns, _ := k.files.dropIns(path.Join(dir, unit+".d")) // most folders have none
		for _, name := range dropIns {
			files[path.Base(name)] = name
		}
	}
	var names []string
	for _, key := range slices.Sorted(maps.Keys(files)) {
		names = append(names, files[key])
	}
	return names
}

// linesOf joins continued lines, and leaves out comments. A file that cannot be read has none.
func (k *Kubelet) linesOf(name string) []string {
	data, _ := k.ReadFile(name)
	var text strings.Builder
	for line := range strings.Lines(string(data)) {
		line = strings.TrimSpace(line)
		switch start, continued := strings.CutSuffix(line, `\`); {
		case strings.IndexAny(line, "#;") == 0:
		case continued:
			text.WriteString(start + " ")
		default:
			text.WriteString(line + "\n")
		}
	}
	return strings.Split(text.String(), "\n")
}
