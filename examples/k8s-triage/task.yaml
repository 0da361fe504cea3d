name: k8s-triage
image: kubectl
memory: 512MiB
timeout: 10m
env: {NAMESPACE: shop}
inputs: [triage.sh]
grants:
  - read: https://kubernetes/apis/apps/v1/namespaces/shop/**
    api: kubernetes
    secret: KUBE_TOKEN
  - read: https://kubernetes/api/v1/namespaces/shop/pods
    api: kubernetes
    secret: KUBE_TOKEN
  - write: PATCH https://kubernetes/apis/apps/v1/namespaces/shop/deployments/*
    api: kubernetes
    secret: KUBE_TOKEN
steps:
  - name: triage
    run: sh triage.sh
