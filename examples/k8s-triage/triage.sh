#!/bin/sh
# Rolls back each Deployment that is short of replicas because its image cannot be pulled.
set -eu

report() { echo "$*" | tee -a /out/report.md; }

kubectl -n "$NAMESPACE" get deployments,replicasets,pods -o json >state.json

# A line for each: its name, then the image that cannot be pulled.
jq -r '
	def owned_by($owner): select(any(.metadata.ownerReferences[]?; .uid == $owner.metadata.uid));
	.items as $all
	| $all[] | select(.kind == "Deployment" and (.status.unavailableReplicas // 0) > 0) | . as $deployment
	| first(
		$all[] | owned_by($deployment) as $set | $all[] | owned_by($set)
		| .status.containerStatuses[]? | select(.state.waiting.reason | IN("ErrImagePull", "ImagePullBackOff")))
	| "\($deployment.metadata.name) \(.image)"' state.json >broken

[ -s broken ] || report "No Deployment in $NAMESPACE is stuck on an image."
while read -r name image; do
	report "$name cannot pull $image. Proposing its previous revision."
	# This waits, for days if need be, until someone has decided.
	outcome=$(kubectl -n "$NAMESPACE" rollout undo "deployment/$name" </dev/null)
	report "$outcome"
done <broken
