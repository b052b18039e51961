{{- define "gangpack.selector" -}}
app.kubernetes.io/name: gangpack
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "gangpack.metadata" -}}
name: {{ .Release.Name | quote }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "gangpack.selector" . | nindent 2 }}
{{- end }}

{{- define "gangpack.subjects" -}}
subjects:
  - kind: ServiceAccount
    name: {{ .Release.Name | quote }}
    namespace: {{ .Release.Namespace | quote }}
{{- end }}

{{- define "gangpack.clusterName" -}}
{{ .Release.Namespace }}-{{ .Release.Name }}
{{- end }}

{{/* Helm reads a number in a values file as a float, which prints with an exponent. */}}
{{- define "gangpack.tag" -}}
{{- $tag := .Values.image.tag | default .Chart.AppVersion -}}
{{- if kindIs "string" $tag }}{{ $tag }}
{{- else if eq (float64 $tag) (floor $tag) }}{{ int64 $tag }}
{{- else }}{{ fail "image.tag: quote it, since YAML reads 1.10 as the number 1.1" }}
{{- end }}
{{- end }}

{{/* A MutatingAdmissionPolicy for new objects in the namespaces that opt in, and its binding. */}}
{{- define "gangpack.mutation" -}}
{{- $isStable := .root.Capabilities.APIVersions.Has "admissionregistration.k8s.io/v1/MutatingAdmissionPolicy" -}}
{{- $name := printf "%s-%s" (include "gangpack.clusterName" .root) .name -}}
apiVersion: admissionregistration.k8s.io/{{ ternary "v1" "v1beta1" $isStable }}
kind: MutatingAdmissionPolicy
metadata:
  name: {{ $name }}
spec:
  reinvocationPolicy: IfNeeded
  matchConstraints:
    namespaceSelector:
      matchLabels: {gangpack.io/managed: "true"}
    resourceRules:
      - {apiGroups: [{{ .group | quote }}], apiVersions: [v1], operations: [CREATE], resources: [{{ .resource }}]}
  matchConditions:
    - {name: applies, expression: {{ .when | quote }}}
  mutations:
    - patchType: ApplyConfiguration
      applyConfiguration: {expression: {{ .change | quote }}}
---
apiVersion: admissionregistration.k8s.io/{{ ternary "v1" "v1beta1" $isStable }}
kind: MutatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
spec:
  policyName: {{ $name }}
{{- end }}
