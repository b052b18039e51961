{{- if and .Values.defaults (not .Values.dryRun) }}
{{- $name := first .Values.schedulerNames }}
{{- $queued := "object.metadata.?labels[?'kueue.x-k8s.io/queue-name'].hasValue()" }}
{{- $usual := printf "schedulerName in ['default-scheduler', '%s']" $name }}
{{- $unowned := "object.metadata.?ownerReferences.orValue([]).all(owner, owner.kind == 'CronJob')" }}
{{- if eq (.Values.mode | default "bind") "gates" }}
{{- $gate := "gangpack.io/placement" }}
{{- $gates := printf "schedulingGates: [%%s.schedulingGates{name: '%s'}]" $gate }}
{{- $usual = "schedulerName == 'default-scheduler'" }}
{{- $template := printf "Object.spec.template{spec: Object.spec.template.spec{%s}}" (printf $gates "Object.spec.template.spec") }}
{{- $free := "!has(object.spec.nodeName) && object.metadata.?ownerReferences.orValue([]).all(owner, owner.kind != 'DaemonSet')" }}
{{ include "gangpack.mutation" (dict "root" . "name" "jobs" "group" "batch" "resource" "jobs"
  "when" (printf "%s && %s && object.spec.template.spec.%s && !has(object.spec.template.spec.nodeName)" $queued $unowned $usual)
  "change" (printf "Object{spec: Object.spec{suspend: true, template: %s}}" $template)) }}
---
{{ include "gangpack.mutation" (dict "root" . "name" "pods" "group" "" "resource" "pods"
  "when" (printf "%s && object.spec.%s" $free $usual)
  "change" (printf "Object{spec: Object.spec{%s}}" (printf $gates "Object.spec"))) }}
{{- else }}
{{- $template := printf "Object.spec.template{spec: Object.spec.template.spec{schedulerName: '%s'}}" $name }}
{{ include "gangpack.mutation" (dict "root" . "name" "jobs" "group" "batch" "resource" "jobs"
  "when" (printf "%s && %s && object.spec.template.spec.%s" $queued $unowned $usual)
  "change" (printf "Object{spec: Object.spec{suspend: true, template: %s}}" $template)) }}
---
{{ include "gangpack.mutation" (dict "root" . "name" "pods" "group" "" "resource" "pods"
  "when" (printf "%s && object.spec.%s" $queued $usual)
  "change" (printf "Object{spec: Object.spec{schedulerName: '%s'}}" $name)) }}
{{- end }}
{{- end }}
