{{- if and .Values.admissionCheck (not .Values.dryRun) }}
apiVersion: kueue.x-k8s.io/v1beta2
kind: AdmissionCheck
metadata:
  name: {{ .Values.admissionCheck | quote }}
spec:
  controllerName: gangpack.io/placement
{{- end }}
