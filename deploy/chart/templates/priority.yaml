{{- if not .Values.priorityClassName }}
{{- $name := include "gangpack.clusterName" . }}
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: {{ $name }}
value: 1000000000
description: For the gangpack scheduler itself.
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}-priority
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
  validations:
    - expression: >-
        object.spec.?priorityClassName.orValue("") != "{{ $name }}" || request.namespace == "{{ .Release.Namespace }}"
      message: The priority class {{ $name }} is only for the scheduler itself.
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}-priority
spec:
  policyName: {{ $name }}-priority
  validationActions: [Deny]
{{- end }}
