apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "gangpack.metadata" . | nindent 2 }}
data:
  config.json: {{ toJson .Values.config | quote }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "gangpack.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels:
      {{- include "gangpack.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "gangpack.selector" . | nindent 8 }}
      annotations:
        checksum/config: {{ toJson .Values.config | sha256sum | quote }}
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      serviceAccountName: {{ .Release.Name | quote }}
      priorityClassName: {{ .Values.priorityClassName | default (include "gangpack.clusterName" .) | quote }}
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    {{- include "gangpack.selector" . | nindent 20 }}
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: gangpack
          image: {{ printf "%s:%s" .Values.image.repository (include "gangpack.tag" .) | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - run
            - --config=/etc/gangpack/config.json
            - --namespace={{ .Release.Namespace }}
            - --listen=:{{ .Values.port }}
            - --admission={{ .Values.admission }}
            {{- range .Values.schedulerNames }}
            - --scheduler-name={{ . }}
            {{- end }}
            {{- if eq (.Values.mode | default "bind") "gates" }}
            - --mode=gates
            {{- end }}
            {{- if .Values.gkeGates }}
            - --gke-gates
            {{- end }}
            {{- with .Values.admissionCheck }}
            - --admission-check={{ . }}
            {{- end }}
            {{- with .Values.provisioningClass }}
            - --provisioning-class={{ . }}
            {{- end }}
            {{- if .Values.dryRun }}
            - --dry-run
            {{- end }}
            {{- if not .Values.taints }}
            - --no-taints
            {{- end }}
            {{- if .Values.deleteBarePods }}
            - --delete-bare-pods
            {{- end }}
          ports:
            - {name: metrics, containerPort: {{ .Values.port }}}
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 10
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            timeoutSeconds: 5
          resources: {{ toJson .Values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/gangpack, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: config
          configMap: {name: {{ .Release.Name | quote }}}
        - name: tmp
          emptyDir: {}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "gangpack.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "gangpack.selector" . | nindent 6 }}
