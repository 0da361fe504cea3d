//go:build peers

package preview

// The objects that the Kubernetes tests start from.

const deployment = `
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 2
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec: {containers: [{name: web, image: "web:1"}]}
`

const shop = deployment + `
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: default}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {colour: blue}}
---
apiVersion: v1
kind: Secret
metadata:
  name: db
  annotations: {tool.test/original: '{"kind":"Secret","metadata":{"name":"db"},"stringData":{"password":"hunter2"}}'}
stringData: {user: shop, password: hunter2}
---
{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {ports: [{port: 80}]}}
---
{apiVersion: v1, kind: Node, metadata: {name: pi}}
---
{apiVersion: v1, kind: Node, metadata: {name: cordoned}, spec: {unschedulable: true}}
---
{apiVersion: v1, kind: Pod, metadata: {name: web-0}, spec: {nodeName: cordoned, containers: [{name: web, image: "web:1"}]}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: narrow}
rules: [{apiGroups: [apps, shop.test], resources: [deployments, widgets], verbs: [get, patch]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: narrow}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: narrow}
subjects: [{kind: ServiceAccount, name: default, namespace: default}]
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.shop.test}
spec:
  group: shop.test
  scope: Namespaced
  names: {plural: widgets, kind: Widget}
  versions:
    - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
`

const widget = `
apiVersion: shop.test/v1
kind: Widget
metadata: {name: one}
`

const generatedPod = `
apiVersion: v1
kind: Pod
metadata: {generateName: probe-}
spec: {containers: [{name: probe, image: "probe:1"}]}
`

// aggregated names a service that does not exist, so the server has nothing to dial.
const aggregated = `
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata: {name: v1.extra.test}
spec: {group: extra.test, version: v1, groupPriorityMinimum: 100, versionPriority: 100, service: {namespace: default, name: absent}}
`
