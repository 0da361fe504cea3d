apiVersion: v1
kind: ConfigMap
metadata: {name: settings, namespace: depot, labels: {app: shop}}
data: {colour: blue}
