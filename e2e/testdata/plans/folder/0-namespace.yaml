apiVersion: v1
kind: Namespace
metadata: {name: depot, labels: {app: shop}}
