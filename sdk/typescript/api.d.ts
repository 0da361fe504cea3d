// The API's messages, written from docs/openapi.yaml by "go test ./sdk -update". Do not edit.

export interface Checkpoint {
  cause: string;
  damage?: string;
  failed?: boolean;
  final?: boolean;
  name: string;
  number: number;
  pause_ms: number;
  size: number;
  step: number;
  time: string;
}

export interface Decision {
  digest?: string;
  for?: string;
  node?: string;
  preview_hash?: string;
  proposal?: string;
  reason?: string;
  revision?: number;
  verdict?: string;
}

export interface Error {
  code?: string;
  error: string;
}

export interface EarlierWrite {
  id: string;
  method: string;
  reason?: string;
  sending?: boolean;
  state: string;
  status?: number;
  stopped?: boolean;
  url: string;
}

export interface ProposalApprovedBy {
  by?: string;
  id?: string;
  kind?: string;
}

export interface ProposalAttachments {
  digest?: string;
  from?: string;
  name?: string;
  size?: number;
}

export interface ProposalDecisions {
  by?: string;
  command?: string;
  reason?: string;
  state?: string;
  verdict?: string;
}

export interface ProposalPlan {
  method?: string;
  no_dry_run?: string;
  opaque?: boolean;
  secret?: string;
  state?: string;
  status?: number;
  unchanged?: boolean;
  url?: string;
}

export interface ProposalStanding {
  also?: number;
  by?: string;
  for?: string;
  id?: string;
}

export interface Proposal {
  already_sent?: EarlierWrite[];
  approved_by?: ProposalApprovedBy;
  approvers: number;
  attachments?: ProposalAttachments[];
  body_size: number;
  created: string;
  decisions?: ProposalDecisions[];
  digest: string;
  expires: string;
  first_asked?: string;
  headers: Record<string, string[]> | null;
  id: string;
  may_repeat?: boolean;
  method: string;
  missed?: string;
  node: string;
  opaque?: boolean;
  owner?: string;
  plan?: ProposalPlan[];
  preview: string;
  preview_hash: string;
  reason?: string;
  revision: number;
  root?: string;
  rule: string;
  secret?: string;
  sending?: boolean;
  standing?: ProposalStanding[];
  state: string;
  status?: number;
  strict_expiry?: boolean;
  supersede?: string[];
  task: string;
  task_name: string;
  url: string;
  votes?: string[];
}

export interface GrantAuto {
  body?: string[];
  headers?: string[];
  limit?: string;
  schema?: unknown;
}

export interface GrantDryRun {
  header?: string;
  query?: string;
  rollback?: boolean;
}

export interface Grant {
  actions?: string[];
  api?: string;
  approvers?: number;
  auto?: GrantAuto;
  branches?: string[];
  deny?: string;
  dry_run?: GrantDryRun;
  expire?: string;
  image?: string;
  infer?: string;
  models?: string[];
  rate?: string;
  read?: string;
  secret?: string;
  source?: string;
  supersede?: string;
  tcp?: string;
  tokens?: string;
  tools?: string[];
  websocket?: string;
  write?: string;
}

export interface TaskRefusals {
  grant?: Grant;
  or_read?: Grant;
  policy?: boolean;
}

export interface StepState {
  exit_code: number | null;
  name: string;
  rehearsal?: boolean;
  state: string;
}

export interface Task {
  accel?: string;
  created: string;
  depth?: number;
  dropped?: boolean;
  ended?: string;
  exit_code: number | null;
  id: string;
  image: string;
  image_digest?: string;
  infer_calls?: number;
  infer_cpu_seconds?: number;
  infer_input_tokens?: number;
  infer_output_tokens?: number;
  infer_seconds?: number;
  joules: number | null;
  joules_estimated?: boolean;
  memory: string;
  name: string;
  node: string;
  outputs: number;
  owner: string;
  parent?: string;
  priority: string;
  provider_input_tokens?: number;
  provider_output_tokens?: number;
  ready?: boolean;
  reason?: string;
  refusals?: TaskRefusals[];
  result?: unknown;
  result_error?: string;
  sandbox?: boolean;
  schedule?: string;
  started_by?: string;
  state: string;
  steps: StepState[] | null;
  trigger?: string;
  workspace?: string;
}

export interface Event {
  data?: string;
  error?: string;
  exit_code?: number;
  proposal?: Proposal;
  stream?: string;
  task?: Task;
}

export interface Exec {
  args?: string[] | null;
  cwd?: string;
  env?: Record<string, string>;
  stdin?: boolean;
  timeout?: string;
  tty?: boolean;
}

export interface BriefProposal {
  expires: string;
  id: string;
  method: string;
  reason?: string;
  revision: number;
  state: string;
  status?: number;
  task: string;
  task_name: string;
  url: string;
}

export interface NodeEvent {
  address?: string;
  cursor: string;
  kind: string;
  node?: string;
  problems?: string[];
  proposal?: BriefProposal;
  reason?: string;
  skipped?: number;
  task?: Task;
  time: string;
}

export interface Restore {
  checkpoint?: string;
  exec?: Exec;
  skip?: boolean;
}

export interface Restored {
  retries?: string;
  sent: EarlierWrite[] | null;
  task: Task;
}

export interface Step {
  name?: string;
  plan?: boolean;
  run?: string | string[];
}

export interface Spec {
  at?: string;
  checkpoints?: boolean;
  cooldown?: string;
  cpus?: number;
  disk?: string;
  energy?: string;
  entrypoint?: string[];
  env?: Record<string, string>;
  every?: string;
  grants?: Grant[];
  image?: string;
  inputs?: string[];
  memory?: string;
  name?: string;
  on?: string[];
  priority?: string;
  sandbox?: boolean;
  state?: string;
  steps?: Step[];
  timeout?: string;
  timezone?: string;
  use?: string[];
  user?: string;
}
