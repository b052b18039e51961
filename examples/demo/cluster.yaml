# Twelve 8-GPU nodes: racks a1 and a2 in block a, and rack b1 in block b. One is cordoned, and two are partly used.
apiVersion: v1
kind: Node
metadata:
  name: gpu-a1-1
  labels: {pool: h100, example.com/block: a, example.com/rack: a1, kubernetes.io/hostname: gpu-a1-1}
status:
  allocatable: {cpu: "96", memory: 1536Gi, nvidia.com/gpu: "8", pods: "110"}
---
apiVersion: v1
kind: Node
metadata:
  name: gpu-a1-2
  labels: {pool: h100, example.com/block: a, example.com/rack: a1, kubernetes.io/hostname: gpu-a1-2}
status:
  allocatable: {cpu: "96", memory: 1536Gi, nvidia.com/gpu: "8", pods: "110"}
---
apiVersion: v1
kind: Node
metadata:
  name: gpu-a1-3
  labels: {pool: h100, example.com/block: a, example.com/rack: a1, kubernetes.io/hostname: gpu-a1-3}
status:
  allocatable: {cpu: "96", memory: 1536Gi, nvidia.com/gpu: "8", pods: "110"}
---
apiVersion: v1
kind: Node
metadata:
  name: gpu-a1-4
  labels: {pool: h100, example.com/block: a, example.com/rack: a1, kubernetes.io/hostname: gpu-a1-4}
status:
  allocatable: {cpu: "96", memory: 1536Gi, nvidia.com/gpu: "8", pods: "110"}
---
apiVersion: v1
kind: Node
metadata:
  name: gpu-a2-1
  labels: {pool: h100, example.com/block: a, example.com/rack: a2, kubernetes.io/hostname: gpu-a2-1}
status:
  allocatable: {cpu: "96", memory: 1536Gi, nvidia.com/gpu: "8", pods: "110"}
---
apiVersion: v1
kind: Node
metadata:
  name: gpu-a2-2
  labels: {pool: h100, example.com/block: a, example.com/rack: a2, kubernetes.io/hostname: gpu-a2-2}
status:
  allocatable: {cpu: "96", memory: 1536Gi, nvidia.com/gpu: "8", pods: "110"}
---
apiVersion: v1
kind: Node
metadata:
  name: gpu-a2-3
  labels: {pool: h100, example.com/block: a, example.com/rack: a2, kubernetes.io/hostname: gpu-a2-3}
status:
  allocatable: {cpu: "96", memory: 1536Gi, nvidia.com/gpu: "8", pods: "110"}
---
apiVersion: v1
kind: Node
metadata:
  name: gpu-a2-4
  labels: {pool: h100, example.com/block: a, example.com/rack: a2, kubernetes.io/hostname: gpu-a2-4}
status:
  allocatable: {cpu: "96", memory: 1536Gi, nvidia.com/gpu: "8", pods: "110"}
---
apiVersion: v1
kind: Node
metadata:
  name: gpu-b1-1
  labels: {pool: h100, example.com/block: b, example.com/rack: b1, kubernetes.io/hostname: gpu-b1-1}
status:
  allocatable: {cpu: "96", memory: 1536Gi, nvidia.com/gpu: "8", pods: "110"}
---
apiVersion: v1
kind: Node
metadata:
  name: gpu-b1-2
  labels: {pool: h100, example.com/block: b, example.com/rack: b1, kubernetes.io/hostname: gpu-b1-2}
status:
  allocatable: {cpu: "96", memory: 1536Gi, nvidia.com/gpu: "8", pods: "110"}
---
apiVersion: v1
kind: Node
metadata:
  name: gpu-b1-3
  labels: {pool: h100, example.com/block: b, example.com/rack: b1, kubernetes.io/hostname: gpu-b1-3}
status:
  allocatable: {cpu: "96", memory: 1536Gi, nvidia.com/gpu: "8", pods: "110"}
---
apiVersion: v1
kind: Node
metadata:
  name: gpu-b1-4
  labels: {pool: h100, example.com/block: b, example.com/rack: b1, kubernetes.io/hostname: gpu-b1-4}
spec: {unschedulable: true}
status:
  allocatable: {cpu: "96", memory: 1536Gi, nvidia.com/gpu: "8", pods: "110"}
---
apiVersion: v1
kind: Pod
metadata: {name: notebook-1, namespace: research}
spec:
  nodeName: gpu-a2-4
  containers:
  - name: main
    image: example.com/notebook
    resources:
      limits: {cpu: "32", memory: 512Gi, nvidia.com/gpu: "4"}
status: {phase: Running}
---
apiVersion: v1
kind: Pod
metadata: {name: notebook-2, namespace: product}
spec:
  nodeName: gpu-b1-3
  containers:
  - name: main
    image: example.com/notebook
    resources:
      limits: {cpu: "16", memory: 256Gi, nvidia.com/gpu: "2"}
status: {phase: Running}
