{{- $name := first .Values.schedulerNames -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "gangpack.metadata" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: "{{ .Release.Namespace }}:{{ .Release.Name }}"
rules:
  {{- range $group, $resources := .Files.Get "watched.yaml" | fromYaml }}
  - apiGroups: [{{ $group | quote }}]
    resources: {{ toJson $resources }}
    verbs: [list, watch]
  {{- end }}
  {{- range .Values.config.workload_kinds }}
  - apiGroups: [{{ .group | quote }}]
    resources: [{{ .plural | quote }}]
    verbs: [list, watch{{ if and .suspend (not $.Values.dryRun) }}, patch{{ end }}]
  {{- end }}
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames:
      - {{ .Values.config.volcano_config_map | default "volcano-scheduler-configmap" | base | quote }}
      - {{ .Values.config.kueue_config_map | default "kueue-manager-config" | base | quote }}
    verbs: [list, watch]
  {{- if not .Values.dryRun }}
  # To pin a gated pod, learn the outcome of a binding whose reply was lost, add a flavor's tolerations, and keep an
  # eviction from counting against a Job.
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, patch]
  {{- if .Values.taints }}
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, patch]
  {{- end }}
  - apiGroups: [""]
    resources: [pods/binding, pods/eviction]
    verbs: [create]
  - apiGroups: [""]
    resources: [pods/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
  # To select a node for a claim, or give it a free volume.
  - apiGroups: [""]
    resources: [persistentvolumeclaims, persistentvolumes]
    verbs: [patch]
  # To allocate claims, and to make those that stand for a request for the GPU resource.
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims]
    verbs: [get, create, patch, update]
  # Newer API servers ask for the second as well, from whoever writes an allocation.
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims/status, resourceclaims/binding]
    verbs: [patch]
  - apiGroups: [scheduling.k8s.io]
    resources: [podgroups/status, compositepodgroups/status]
    verbs: [patch]
  # Volcano's PodGroup has no status subresource.
  - apiGroups: [scheduling.volcano.sh]
    resources: [podgroups]
    verbs: [patch]
  {{- range $group, $resources := .Files.Get "suspended.yaml" | fromYaml }}
  - apiGroups: [{{ $group | quote }}]
    resources: {{ toJson $resources }}
    verbs: [patch]
  {{- end }}
  # To evict through Kueue.
  - apiGroups: [kueue.x-k8s.io]
    resources: [workloads/status]
    verbs: [get, patch]
  {{- with .Values.admissionCheck }}
  - apiGroups: [kueue.x-k8s.io]
    resources: [admissionchecks/status]
    resourceNames: [{{ . | quote }}]
    verbs: [get, patch]
  {{- end }}
  {{- if .Values.provisioningClass }}
  - apiGroups: [autoscaling.x-k8s.io]
    resources: [provisioningrequests]
    verbs: [list, watch, create, delete]
  - apiGroups: [""]
    resources: [podtemplates]
    verbs: [create, delete]
  {{- end }}
  {{- if ne .Values.admission "kueue" }}
  # To show what gangpack admits.
  - apiGroups: [kueue.x-k8s.io]
    resources: [workloads]
    verbs: [create, patch]
  - apiGroups: [kueue.x-k8s.io]
    resources: [clusterqueues/status, localqueues/status]
    verbs: [patch]
  {{- end }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: "{{ .Release.Namespace }}:{{ .Release.Name }}"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: "{{ .Release.Namespace }}:{{ .Release.Name }}"
{{ include "gangpack.subjects" . }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "gangpack.metadata" . | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: ["{{ $name }}-history"]
    verbs: [get{{ if not .Values.dryRun }}, create, patch{{ end }}]
  {{- if not .Values.dryRun }}
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ $name | quote }}]
    verbs: [get, list, watch, create, update]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "gangpack.metadata" . | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: {{ .Release.Name | quote }}
{{ include "gangpack.subjects" . }}
