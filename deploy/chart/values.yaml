# No image is published: build deploy/Dockerfile and push it where your cluster can pull it.
image:
  repository: gangpack
  tag: ""  # The chart's appVersion.
  pullPolicy: IfNotPresent
imagePullSecrets: []

# The first also names the Lease and the history ConfigMap.
schedulerNames: [gangpack]
# One leads and the others stand by.
replicas: 2
# Log what would be done. The roles then allow no write.
dryRun: false
# Also evict pods that no controller would recreate.
deleteBarePods: false
# Taint nominated nodes, so that other schedulers do not refill them. The roles then allow patching nodes.
taints: true
# Who admits work in Kueue's queues: auto, gangpack or kueue.
admission: auto
# In namespaces with the label gangpack.io/managed=true, give queued Jobs and pods their schedulerName and suspend.
# It needs MutatingAdmissionPolicy, which is on by default from Kubernetes 1.36.
defaults: false
# The contents of the config file. The roles allow reading the ConfigMaps that it names.
config: {}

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
