# The agent's configuration: a KubeletConfiguration or a StowageConfiguration.
# Give a file with --set-file config=FILE, or write its fields here as a map.
# Without one the agent publishes status and changes nothing.
config:

# Single fields over that configuration, as in --set configOverrides.mode=observe.
# An empty value takes one back. A node pool's own fields still come first.
configOverrides: {}

# false: a changed configuration replaces the agents as updateStrategy says, so
#        one that does not become ready halts the rollout.
# true:  every running agent reloads it, as soon as its kubelet updates the file.
liveReload: false

image:
  repository: stowage.dev/stowage
  # The default is the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# debug, info, warn or error.
logLevel: info

# The port on the node for /healthz, /readyz and /metrics.
port: 9847

# Serve /debug/pprof/ on the agent's root-only socket. The port never has it.
profiling: false

# These two need the Prometheus Operator. Give them the labels that your Prometheus selects.
podMonitor:
  enabled: false
  labels: {}
prometheusRule:
  enabled: false
  labels: {}

# A ConfigMap for Grafana's dashboard sidecar.
grafanaDashboard:
  enabled: false
  labels:
    grafana_dashboard: "1"

# Paths on the node. The agent's pod gets their folders at the same paths.
host:
  # With this default the agent follows a kubelet that uses another socket.
  runtimeSocket: /run/containerd/containerd.sock
  nriSocket: /var/run/nri/nri.sock
  dbusSocket: /run/dbus/system_bus_socket
  kubeletRoot: /var/lib/kubelet

# Set host where the kubernetes Service does not work from the node's network,
# or to reach the API server before the service proxy has started.
apiServer:
  host: ""
  port: 443

pullGate:
  # Installing the pull gate restarts a node's kubelet once.
  # auto:  where the configuration asks for something that only the gate can give.
  # true:  on every node.
  # false: nowhere.
  install: auto

placeholder:
  # A tiny pod on each node, which the agent resizes to the CPUs that the scheduler counts and pods cannot use.
  # It needs Kubernetes 1.33, and is left out before.
  enabled: true

exclusiveCPUsPolicy:
  # An admission policy that has each pod which would get a grant request stowage.dev/exclusive-cpus,
  # so that it stays Pending until a node has room. It needs Kubernetes 1.36.
  enabled: false
  # Give these two as your configuration has topologyManagerScope and allowBurstableExclusiveCPUs.
  scope: container
  allowBurstable: false
  namespaceSelector:
    matchExpressions:
      - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system]}

images:
  # A kubernetes.io/dockerconfigjson Secret for the images that are kept warm.
  pullSecret: ""

uninstall:
  # helm uninstall first has every agent undo its work, and fails if a node is not released in time.
  release: true
  # Above 200, give helm a longer --timeout too.
  timeoutSeconds: 180

# Which pods an agent's token can read.
# auto:    all, until every agent can do with its own node's. That takes Kubernetes 1.36.
# node:    its own node's, from the start. It needs the API server's ConstrainedImpersonation.
# cluster: all.
podAccess: auto

confinementPolicy:
  # Admission policies that confine each agent's writes and evictions to its own node.
  enabled: true

declaredFeaturesPolicy:
  # An admission policy that keeps Stowage's entries in status.declaredFeatures.
  enabled: false

priorityClassName: system-node-critical

resourceQuota:
  # Some clouds admit critical pods outside kube-system only under a quota for them.
  enabled: true

# The requests cover a node of 250 containers and 500 images; see docs/performance.md.
# There is no CPU limit: a throttled agent would hold up every container's start.
resources:
  requests:
    cpu: 10m
    memory: 48Mi

nodeSelector:
  kubernetes.io/os: linux
affinity: {}
tolerations:
  - operator: Exists

updateStrategy:
  type: RollingUpdate
  rollingUpdate:
    maxUnavailable: 1
minReadySeconds: 10

podAnnotations: {}
podLabels: {}
