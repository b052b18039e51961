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
# Who admits work in Kueue's queues: auto, gangpack or kueue.
admission: auto
# The contents of the config file. The roles allow reading the ConfigMaps that it names.
config: {}

port: 8080
resources:
  requests: {cpu: 500m, memory: 512Mi}
priorityClassName: ""
nodeSelector: {}
tolerations: []
podAnnotations: {}
