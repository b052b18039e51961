# No image is published: build deploy/Dockerfile and push it where your cluster can pull it.
image:
  repository: gangpack
  tag: ""  # The chart's appVersion.
  pullPolicy: IfNotPresent
imagePullSecrets: []

# The first also names the Lease and the history ConfigMap.
schedulerNames: [gangpack]
# bind, or gates to also pin the pods that have the gate gangpack.io/placement, for their own scheduler to bind.
mode: bind
# In gates mode, also serve the gates of GKE's topology scheduler.
gkeGates: false
# The name of a Kueue AdmissionCheck to create and answer.
admissionCheck: ""
# File ProvisioningRequests of this class, such as best-effort-atomic-scale-up.autoscaling.x-k8s.io.
provisioningClass: ""
# One leads and the others stand by.
replicas: 2
# Only compare with what other schedulers do. The roles then allow no write.
dryRun: false
# Also evict pods that no controller would recreate.
deleteBarePods: false
# Taint nominated nodes, so that other schedulers do not refill them. The roles then allow patching nodes.
taints: true
# Who admits work in Kueue's queues: auto, gangpack or kueue.
admission: auto
# In namespaces with the label gangpack.io/managed=true, suspend queued Jobs, and give them and queued pods their
# schedulerName. In gates mode, all pods there get the gate instead, but for those of DaemonSets.
# It needs MutatingAdmissionPolicy, which is on by default from Kubernetes 1.36.
defaults: false
# The contents of the config file. The roles allow reading the ConfigMaps that it names.
config:
  # After an hour, a gang that has its quota reserves the nodes that free up first, so that small ones cannot starve it.
  reserve_after: {"*": 3600}

port: 8080
resources:
  requests: {cpu: 500m, memory: 512Mi}
# Without one, the chart makes a class that only its own namespace may use.
priorityClassName: ""
nodeSelector: {}
tolerations: []
podAnnotations: {}

monitoring:
  # A ServiceMonitor and a PrometheusRule, for the Prometheus operator.
  prometheus: false
  # A ConfigMap with a dashboard, for Grafana's sidecar.
  dashboard: false
  labels: {}
