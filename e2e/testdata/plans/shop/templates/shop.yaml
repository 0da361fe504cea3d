apiVersion: apps/v1
kind: Deployment
metadata: {name: web, labels: {app: shop}}
spec:
  selector: {matchLabels: {app: shop}}
  template:
    metadata: {labels: {app: shop}}
    spec: {serviceAccountName: web, containers: [{name: web, image: "{{ .Values.image }}"}]}
---
apiVersion: v1
kind: Service
metadata: {name: web, labels: {app: shop}}
spec: {ports: [{port: 80}]}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: web, labels: {app: shop}}
---
apiVersion: v1
kind: Secret
metadata: {name: db, labels: {app: shop}}
stringData: {password: "{{ .Values.password }}"}
{{- if .Values.banner }}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: banner, labels: {app: shop}}
data: {text: "{{ .Values.banner }}"}
{{- end }}
