# Five whole nodes, which must share a block.
apiVersion: batch/v1
kind: Job
metadata:
  name: pretrain
  namespace: research
  creationTimestamp: "2026-01-05T09:00:00Z"
  labels: {kueue.x-k8s.io/queue-name: gpus}
spec:
  completionMode: Indexed
  completions: 5
  parallelism: 5
  suspend: true
  template:
    metadata:
      annotations: {kueue.x-k8s.io/podset-required-topology: example.com/block}
    spec:
      restartPolicy: Never
      containers:
      - name: main
        image: example.com/trainer
        resources:
          limits: {cpu: "64", memory: 1024Gi, nvidia.com/gpu: "8"}
---
# Three whole nodes, which must share a rack. Four are left, but in two racks.
apiVersion: batch/v1
kind: Job
metadata:
  name: finetune
  namespace: research
  creationTimestamp: "2026-01-05T09:01:00Z"
  labels: {kueue.x-k8s.io/queue-name: gpus}
spec:
  completionMode: Indexed
  completions: 3
  parallelism: 3
  suspend: true
  template:
    metadata:
      annotations: {kueue.x-k8s.io/podset-required-topology: example.com/rack}
    spec:
      restartPolicy: Never
      containers:
      - name: main
        image: example.com/trainer
        resources:
          limits: {cpu: "64", memory: 1024Gi, nvidia.com/gpu: "8"}
---
# Two whole nodes, in one rack if possible.
apiVersion: batch/v1
kind: Job
metadata:
  name: distill
  namespace: product
  creationTimestamp: "2026-01-05T09:02:00Z"
  labels: {kueue.x-k8s.io/queue-name: gpus}
spec:
  completionMode: Indexed
  completions: 2
  parallelism: 2
  suspend: true
  template:
    metadata:
      annotations: {kueue.x-k8s.io/podset-preferred-topology: example.com/rack}
    spec:
      restartPolicy: Never
      containers:
      - name: main
        image: example.com/trainer
        resources:
          limits: {cpu: "64", memory: 1024Gi, nvidia.com/gpu: "8"}
---
# Small pods that may go anywhere, so they fill the partly used nodes.
apiVersion: batch/v1
kind: Job
metadata:
  name: sweep
  namespace: research
  creationTimestamp: "2026-01-05T09:03:00Z"
  labels: {kueue.x-k8s.io/queue-name: gpus}
spec:
  completionMode: Indexed
  completions: 5
  parallelism: 5
  suspend: true
  template:
    spec:
      restartPolicy: Never
      containers:
      - name: main
        image: example.com/trainer
        resources:
          limits: {cpu: "16", memory: 256Gi, nvidia.com/gpu: "2"}
---
# There is room for these, but its team has too little quota left.
apiVersion: batch/v1
kind: Job
metadata:
  name: embed
  namespace: product
  creationTimestamp: "2026-01-05T09:04:00Z"
  labels: {kueue.x-k8s.io/queue-name: gpus}
spec:
  completionMode: Indexed
  completions: 2
  parallelism: 2
  suspend: true
  template:
    metadata:
      annotations: {kueue.x-k8s.io/podset-preferred-topology: example.com/rack}
    spec:
      restartPolicy: Never
      containers:
      - name: main
        image: example.com/trainer
        resources:
          limits: {cpu: "64", memory: 1024Gi, nvidia.com/gpu: "8"}
