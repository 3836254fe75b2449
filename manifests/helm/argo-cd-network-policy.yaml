# Lets Prometheus reach the sidecar past the chart's own policies, which are on by default from
# 10.0.0. Without those it makes nothing, since a policy alone would cut the repo-server off.
# Copy this entry into your own values: as a second file it would replace your extraObjects.
extraObjects:
  - |
    {{- $own := dig "networkPolicy" "create" false .Values.repoServer }}
    {{- if or $own .Values.global.networkPolicy.create }}
    apiVersion: networking.k8s.io/v1
    kind: NetworkPolicy
    metadata:
      name: {{ .Release.Name }}-tailbound
      namespace: {{ include "argo-cd.namespace" . }}
    spec:
      podSelector:
        matchLabels: {tailbound: argocd}
      ingress:
        - from: [{namespaceSelector: {}}]
          ports: [{protocol: TCP, port: 9847}]
    {{- end }}
