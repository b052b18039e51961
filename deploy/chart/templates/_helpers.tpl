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
