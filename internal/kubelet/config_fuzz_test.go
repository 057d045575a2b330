package kubelet

import (
	"encoding/json"
	"strings"
	"testing"
)

// FuzzSettings spoils the kubelet's file and its flags. What is accepted has its defaults.
func FuzzSettings(f *testing.F) {
	f.Add(`{"cpuManagerPolicy":"static","reservedMemory":[{"numaNode":0,"limits":{"memory":1}}]}`, "--kube-reserved cpu=1,memory=1Gi --feature-gates=A=true")
	f.Add(`null`, "--reserved-memory 0:memory=1Gi;1:hugepages-2Mi=2Mi --eviction-hard=memory.available<5% -v 2 --")
	f.Add(`{"imageMinimumGCAge":"x"}`, "--reserved-memory=: --registry-qps")
	f.Fuzz(func(t *testing.T, file, args string) {
		c, err := decode([]byte(file))
		if err != nil {
			return
		}
		if c.CPUManagerPolicy == "" || c.ContainerRuntimeEndpoint == "" {
			t.Errorf("no defaults in %+v", c)
		}
		if parseFlags(strings.Split(args, " ")).apply(&c) != nil {
			return
		}
		if _, err := json.Marshal(c); err != nil {
			t.Errorf("%+v cannot be passed on: %v", c, err)
		}
	})
}

func FuzzCPUState(f *testing.F) {
	f.Add([]byte(`{"policyName":"static","defaultCpuSet":"0-5","entries":{"uid":{"c":"6-7"}}}`))
	f.Add([]byte(`{"data":"{\"policyName\":\"none\",\"defaultCpuSet\":\"0-99999999\"}"}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		state, err := ParseCPUState(data)
		if err != nil {
			return
		}
		text, _ := json.Marshal(state)
		if again, err := ParseCPUState(text); err != nil || !again.Shared.Equal(state.Shared) {
			t.Errorf("%s reads as %+v, %v", text, again, err)
		}
	})
}
