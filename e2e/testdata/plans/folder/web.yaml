apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: depot, labels: {app: shop}}
spec:
  selector: {matchLabels: {app: shop}}
  template:
    metadata: {labels: {app: shop}}
    spec: {containers: [{name: web, image: "web:1"}]}
