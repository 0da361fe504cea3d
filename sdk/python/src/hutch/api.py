"""The API's messages, written from docs/openapi.yaml by "go test ./sdk -update". Do not edit."""

from typing import Any, NotRequired, TypedDict


class Checkpoint(TypedDict):
    cause: str
    damage: NotRequired[str]
    failed: NotRequired[bool]
    final: NotRequired[bool]
    name: str
    number: int
    pause_ms: float
    size: int
    step: int
    time: str


Decision = TypedDict("Decision", {
    "digest": NotRequired[str],
    "for": NotRequired[str],
    "node": NotRequired[str],
    "preview_hash": NotRequired[str],
    "proposal": NotRequired[str],
    "reason": NotRequired[str],
    "revision": NotRequired[int],
    "verdict": NotRequired[str],
})


class Error(TypedDict):
    code: NotRequired[str]
    error: str


class EarlierWrite(TypedDict):
    id: str
    method: str
    reason: NotRequired[str]
    sending: NotRequired[bool]
    state: str
    status: NotRequired[int]
    stopped: NotRequired[bool]
    url: str


class ProposalApprovedBy(TypedDict):
    by: NotRequired[str]
    id: NotRequired[str]
    kind: NotRequired[str]


ProposalAttachments = TypedDict("ProposalAttachments", {
    "digest": NotRequired[str],
    "from": NotRequired[str],
    "name": NotRequired[str],
    "size": NotRequired[int],
})


class ProposalDecisions(TypedDict):
    by: NotRequired[str]
    command: NotRequired[str]
    reason: NotRequired[str]
    state: NotRequired[str]
    verdict: NotRequired[str]


class ProposalPlan(TypedDict):
    method: NotRequired[str]
    no_dry_run: NotRequired[str]
    opaque: NotRequired[bool]
    secret: NotRequired[str]
    state: NotRequired[str]
    status: NotRequired[int]
    unchanged: NotRequired[bool]
    url: NotRequired[str]


ProposalStanding = TypedDict("ProposalStanding", {
    "also": NotRequired[int],
    "by": NotRequired[str],
    "for": NotRequired[str],
    "id": NotRequired[str],
})


class Proposal(TypedDict):
    already_sent: NotRequired[list[EarlierWrite]]
    approved_by: NotRequired[ProposalApprovedBy]
    approvers: int
    attachments: NotRequired[list[ProposalAttachments]]
    body_size: int
    created: str
    decisions: NotRequired[list[ProposalDecisions]]
    digest: str
    expires: str
    first_asked: NotRequired[str]
    headers: dict[str, list[str]] | None
    id: str
    may_repeat: NotRequired[bool]
    method: str
    missed: NotRequired[str]
    node: str
    opaque: NotRequired[bool]
    owner: NotRequired[str]
    plan: NotRequired[list[ProposalPlan]]
    preview: str
    preview_hash: str
    reason: NotRequired[str]
    revision: int
    root: NotRequired[str]
    rule: str
    secret: NotRequired[str]
    sending: NotRequired[bool]
    standing: NotRequired[list[ProposalStanding]]
    state: str
    status: NotRequired[int]
    strict_expiry: NotRequired[bool]
    supersede: NotRequired[list[str]]
    task: str
    task_name: str
    url: str
    votes: NotRequired[list[str]]


class GrantAuto(TypedDict):
    body: NotRequired[list[str]]
    headers: NotRequired[list[str]]
    limit: NotRequired[str]
    schema: NotRequired[Any]


class GrantDryRun(TypedDict):
    header: NotRequired[str]
    query: NotRequired[str]
    rollback: NotRequired[bool]


class Grant(TypedDict):
    actions: NotRequired[list[str]]
    api: NotRequired[str]
    approvers: NotRequired[int]
    auto: NotRequired[GrantAuto]
    branches: NotRequired[list[str]]
    deny: NotRequired[str]
    dry_run: NotRequired[GrantDryRun]
    expire: NotRequired[str]
    image: NotRequired[str]
    infer: NotRequired[str]
    models: NotRequired[list[str]]
    rate: NotRequired[str]
    read: NotRequired[str]
    secret: NotRequired[str]
    source: NotRequired[str]
    supersede: NotRequired[str]
    tcp: NotRequired[str]
    tokens: NotRequired[str]
    tools: NotRequired[list[str]]
    websocket: NotRequired[str]
    write: NotRequired[str]


class TaskRefusals(TypedDict):
    grant: NotRequired[Grant]
    or_read: NotRequired[Grant]
    policy: NotRequired[bool]


class StepState(TypedDict):
    exit_code: int | None
    name: str
    rehearsal: NotRequired[bool]
    state: str


class Task(TypedDict):
    accel: NotRequired[str]
    created: str
    depth: NotRequired[int]
    dropped: NotRequired[bool]
    ended: NotRequired[str]
    exit_code: int | None
    id: str
    image: str
    image_digest: NotRequired[str]
    infer_calls: NotRequired[int]
    infer_cpu_seconds: NotRequired[float]
    infer_input_tokens: NotRequired[int]
    infer_output_tokens: NotRequired[int]
    infer_seconds: NotRequired[float]
    joules: float | None
    joules_estimated: NotRequired[bool]
    memory: str
    name: str
    node: str
    outputs: int
    owner: str
    parent: NotRequired[str]
    priority: str
    provider_input_tokens: NotRequired[int]
    provider_output_tokens: NotRequired[int]
    ready: NotRequired[bool]
    reason: NotRequired[str]
    refusals: NotRequired[list[TaskRefusals]]
    result: NotRequired[Any]
    result_error: NotRequired[str]
    sandbox: NotRequired[bool]
    schedule: NotRequired[str]
    started_by: NotRequired[str]
    state: str
    steps: list[StepState] | None
    trigger: NotRequired[str]
    workspace: NotRequired[str]


class Event(TypedDict):
    data: NotRequired[str]
    error: NotRequired[str]
    exit_code: NotRequired[int]
    proposal: NotRequired[Proposal]
    stream: NotRequired[str]
    task: NotRequired[Task]


class Exec(TypedDict):
    args: NotRequired[list[str] | None]
    cwd: NotRequired[str]
    env: NotRequired[dict[str, str]]
    stdin: NotRequired[bool]
    timeout: NotRequired[str]
    tty: NotRequired[bool]


class BriefProposal(TypedDict):
    expires: str
    id: str
    method: str
    reason: NotRequired[str]
    revision: int
    state: str
    status: NotRequired[int]
    task: str
    task_name: str
    url: str


class NodeEvent(TypedDict):
    address: NotRequired[str]
    cursor: str
    kind: str
    node: NotRequired[str]
    problems: NotRequired[list[str]]
    proposal: NotRequired[BriefProposal]
    reason: NotRequired[str]
    skipped: NotRequired[int]
    task: NotRequired[Task]
    time: str


class Restore(TypedDict):
    checkpoint: NotRequired[str]
    exec: NotRequired[Exec]
    skip: NotRequired[bool]


class Restored(TypedDict):
    retries: NotRequired[str]
    sent: list[EarlierWrite] | None
    task: Task


class Step(TypedDict):
    name: NotRequired[str]
    plan: NotRequired[bool]
    run: NotRequired[str | list[str]]


class Spec(TypedDict):
    at: NotRequired[str]
    checkpoints: NotRequired[bool]
    cooldown: NotRequired[str]
    cpus: NotRequired[int]
    disk: NotRequired[str]
    energy: NotRequired[str]
    entrypoint: NotRequired[list[str]]
    env: NotRequired[dict[str, str]]
    every: NotRequired[str]
    grants: NotRequired[list[Grant]]
    image: NotRequired[str]
    inputs: NotRequired[list[str]]
    memory: NotRequired[str]
    name: NotRequired[str]
    on: NotRequired[list[str]]
    priority: NotRequired[str]
    sandbox: NotRequired[bool]
    state: NotRequired[str]
    steps: NotRequired[list[Step]]
    timeout: NotRequired[str]
    timezone: NotRequired[str]
    use: NotRequired[list[str]]
    user: NotRequired[str]
