openapi: 3.1.0
info:
  title: hutch
  version: "1"
  license: {name: Apache-2.0, identifier: Apache-2.0}
  description: >-
    A node's routes start with /v1. They are served on the Unix socket hutch.sock in its state folder, and the caller is the uid on the socket.
    A hub's routes have the tag hub, and a server of their own. Each call is signed with an operator's key, except that those for the owner
    are served only on the hub's Unix socket, to its user and root. x-role is the role that a route needs.
    A size is written as 256MiB, a duration as 10m, an energy as 2Wh. reference/api.md and reference/protocol.md have the rest.
servers:
  - url: http://hutch
tags:
  - {name: hub, description: "Served by a fleet's hub, which refuses a parameter that is not listed here"}
paths:
  /v1/status:
    get:
      operationId: getStatus
      summary: Describe the node and the caller
      x-role: any
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Status"}}}}
        default: {$ref: "#/components/responses/failed"}
  /v1/stop:
    post:
      operationId: stop
      summary: Stop the node; the answer ends when it has
      x-role: admin
      responses:
        "200": {$ref: "#/components/responses/done"}
        default: {$ref: "#/components/responses/failed"}
  /v1/doctor:
    post:
      operationId: runDoctor
      summary: Check the node and its host, with a test VM
      x-role: admin
      responses:
        "200": {description: OK, content: {application/json: {schema: {type: array, items: {$ref: "#/components/schemas/Finding"}}}}}
        default: {$ref: "#/components/responses/failed"}
  /v1/tasks:
    get:
      operationId: listTasks
      summary: List the live tasks, newest first
      x-role: any
      parameters:
        - {name: last, in: query, schema: {type: integer}, description: "Also this many that have ended, up to 10000"}
      responses:
        "200": {description: OK, content: {application/json: {schema: {type: array, items: {$ref: "#/components/schemas/Task"}}}}}
        default: {$ref: "#/components/responses/failed"}
    post:
      operationId: startTask
      summary: Queue a task, or install a schedule and return its first run. Without every there is none yet, and the id is empty.
      x-role: run
      requestBody:
        description: A line feed and a tar of the inputs may follow the JSON.
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/Submission"}}}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Task"}}}}
        default: {$ref: "#/components/responses/failed"}
  /v1/tasks/{task}:
    get:
      operationId: getTask
      summary: Show a task
      x-role: any
      parameters:
        - $ref: "#/components/parameters/task"
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Task"}}}}
        default: {$ref: "#/components/responses/failed"}
  /v1/tasks/{task}/events:
    get:
      operationId: getEvents
      summary: Stream a task's states, its and its children's proposals, and its log
      x-role: any
      parameters:
        - $ref: "#/components/parameters/task"
        - {name: log, in: query, schema: {type: boolean}, description: Include the log}
        - {name: follow, in: query, schema: {type: boolean}, description: Go on until the task ends}
        - {name: attach, in: query, schema: {type: boolean}, description: Hold the task up rather than miss output}
      responses:
        "200": {description: OK, content: {application/x-ndjson: {schema: {$ref: "#/components/schemas/Event"}}}}
        default: {$ref: "#/components/responses/failed"}
  /v1/tasks/{task}/outputs:
    get:
      operationId: getOutputs
      summary: Get what was in /out when the task ended
      x-role: any
      parameters:
        - $ref: "#/components/parameters/task"
      responses:
        "200": {description: OK, content: {application/x-tar: {}}}
        default: {$ref: "#/components/responses/failed"}
  /v1/tasks/{task}/children:
    get:
      operationId: listChildren
      summary: List a task's descendants, oldest first
      x-role: any
      parameters:
        - $ref: "#/components/parameters/task"
      responses:
        "200": {description: OK, content: {application/json: {schema: {type: array, items: {$ref: "#/components/schemas/Task"}}}}}
        default: {$ref: "#/components/responses/failed"}
  /v1/tasks/{task}/proposals:
    get:
      operationId: listTaskProposals
      summary: List the proposals of a task and its descendants, without previews or headers
      x-role: any
      parameters:
        - $ref: "#/components/parameters/task"
      responses:
        "200": {description: OK, content: {application/json: {schema: {type: array, items: {$ref: "#/components/schemas/Proposal"}}}}}
        default: {$ref: "#/components/responses/failed"}
  /v1/tasks/{task}/checkpoints:
    get:
      operationId: listCheckpoints
      summary: List a task's checkpoints, oldest first
      x-role: any
      parameters:
        - $ref: "#/components/parameters/task"
      responses:
        "200": {description: OK, content: {application/json: {schema: {type: array, items: {$ref: "#/components/schemas/Checkpoint"}}}}}
        default: {$ref: "#/components/responses/failed"}
    post:
      operationId: takeCheckpoint
      summary: Save a running task
      x-role: run
      parameters:
        - $ref: "#/components/parameters/task"
        - {name: name, in: query, required: true, schema: {type: string}, description: "A letter, then up to 63 letters, digits, dots, dashes or underscores"}
      responses:
        "200": {$ref: "#/components/responses/done"}
        default: {$ref: "#/components/responses/failed"}
  /v1/tasks/{task}/cancel:
    post:
      operationId: cancelTask
      summary: End a task and its descendants, and withdraw their proposals
      x-role: any
      parameters:
        - $ref: "#/components/parameters/task"
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Task"}}}}
        default: {$ref: "#/components/responses/failed"}
  /v1/tasks/{task}/end:
    post:
      operationId: endTask
      summary: End a task and its descendants, and leave their proposals
      x-role: run
      parameters:
        - $ref: "#/components/parameters/task"
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Task"}}}}
        default: {$ref: "#/components/responses/failed"}
  /v1/tasks/{task}/close:
    post:
      operationId: closeSandbox
      summary: End a sandbox whose work is done, and leave its proposals. It has succeeded if it was ready and its /out is kept.
      x-role: run
      parameters:
        - $ref: "#/components/parameters/task"
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Task"}}}}
        default: {$ref: "#/components/responses/failed"}
  /v1/tasks/{task}/tether:
    post:
      operationId: tetherTask
      summary: Keep a task ready for commands while this call is open, and end it when the call or the node ends
      x-role: run
      parameters:
        - $ref: "#/components/parameters/task"
      responses:
        "200": {$ref: "#/components/responses/done"}
        default: {$ref: "#/components/responses/failed"}
  /v1/tasks/{task}/rewind:
    post:
      operationId: rewindTask
      summary: Take a task back to a checkpoint
      x-role: run
      parameters:
        - $ref: "#/components/parameters/task"
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/Restore"}}}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Restored"}}}}
        default: {$ref: "#/components/responses/failed"}
  /v1/tasks/{task}/fork:
    post:
      operationId: forkTask
      summary: Start a new task from a checkpoint
      x-role: run
      parameters:
        - $ref: "#/components/parameters/task"
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/Restore"}}}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Restored"}}}}
        default: {$ref: "#/components/responses/failed"}
  /v1/tasks/{task}/exec:
    post:
      operationId: execInTask
      summary: Run a command in a running task; the last event has its exit code, or an error
      x-role: run
      parameters:
        - $ref: "#/components/parameters/task"
      requestBody:
        description: With stdin, Input objects follow the JSON, one a line.
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/Exec"}}}
      responses:
        "200": {description: OK, content: {application/x-ndjson: {schema: {$ref: "#/components/schemas/Event"}}}}
        default: {$ref: "#/components/responses/failed"}
  /v1/tasks/{task}/input:
    post:
      operationId: sendInput
      summary: Pass input to the steps of a task that was started with stdin
      x-role: run
      parameters:
        - $ref: "#/components/parameters/task"
      requestBody:
        required: true
        content: {application/x-ndjson: {schema: {$ref: "#/components/schemas/Input"}}}
      responses:
        "200": {$ref: "#/components/responses/done"}
        default: {$ref: "#/components/responses/failed"}
  /v1/tasks/{task}/file:
    get:
      operationId: readFile
      summary: Read one regular file of a task; an answer that is shorter than its Content-Length was cut off
      x-role: run
      parameters:
        - $ref: "#/components/parameters/task"
        - {name: path, in: query, required: true, schema: {type: string}, description: "Absolute, or from /task"}
      responses:
        "200": {description: OK, content: {application/octet-stream: {}}}
        default: {$ref: "#/components/responses/failed"}
    put:
      operationId: writeFile
      summary: Write one file in a running task, through any links, and make the folders above it
      x-role: run
      parameters:
        - $ref: "#/components/parameters/task"
        - {name: path, in: query, required: true, schema: {type: string}, description: "Absolute, or from /task"}
        - {name: mode, in: query, schema: {type: string}, description: "In octal, 644 by default. A file that exists keeps its own, but can become executable."}
      requestBody:
        description: The request must have a Content-Length.
        required: true
        content: {application/octet-stream: {}}
      responses:
        "200": {$ref: "#/components/responses/done"}
        default: {$ref: "#/components/responses/failed"}
  /v1/tasks/{task}/files:
    get:
      operationId: copyFromTask
      summary: Copy a file or folder out of a task
      x-role: run
      parameters:
        - $ref: "#/components/parameters/task"
        - {name: path, in: query, required: true, schema: {type: string}, description: "From /task; a final /. means the folder's contents"}
      responses:
        "200": {description: OK, content: {application/x-tar: {}}}
        default: {$ref: "#/components/responses/failed"}
    put:
      operationId: copyToTask
      summary: Unpack files in a running task
      x-role: run
      parameters:
        - $ref: "#/components/parameters/task"
        - {name: path, in: query, required: true, schema: {type: string}, description: "The folder to unpack in"}
        - {name: rename, in: query, schema: {type: boolean}, description: Unless path is a folder it becomes the one entry}
      requestBody:
        required: true
        content: {application/x-tar: {}}
      responses:
        "200": {$ref: "#/components/responses/done"}
        default: {$ref: "#/components/responses/failed"}
  /v1/tasks/{task}/diff:
    get:
      operationId: diffWorkspace
      summary: Show what a task has changed in its workspace, as a patch for git
      x-role: run
      parameters:
        - $ref: "#/components/parameters/task"
        - {name: from, in: query, schema: {type: string}, description: "A checkpoint's name or a step's number; the task's start by default"}
        - {name: to, in: query, schema: {type: string}, description: "The same; now by default"}
      responses:
        "200": {description: OK, content: {text/x-diff: {}}}
        default: {$ref: "#/components/responses/failed"}
  /v1/tasks/{task}/changes:
    get:
      operationId: workspaceChanges
      summary: The same as a tar, in which a character device is a deletion, and the PAX records HUTCH.was and HUTCH.applied name the versions that an entry may replace
      x-role: run
      parameters:
        - $ref: "#/components/parameters/task"
        - {name: from, in: query, schema: {type: string}, description: "A checkpoint's name or a step's number; the task's start by default"}
        - {name: to, in: query, schema: {type: string}, description: "The same; now by default"}
        - {name: dir, in: query, schema: {type: string}, description: "The client's folder, whose last apply the answer builds on unless from is given"}
      responses:
        "200": {description: OK, content: {application/x-tar: {}}}
        default: {$ref: "#/components/responses/failed"}
  /v1/tasks/{task}/applied:
    post:
      operationId: noteApplied
      summary: Tell the node which versions a client has written to its folder
      x-role: run
      parameters:
        - $ref: "#/components/parameters/task"
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/Applied"}}}
      responses:
        "200": {$ref: "#/components/responses/done"}
        default: {$ref: "#/components/responses/failed"}
  /v1/tasks/{task}/forward:
    post:
      operationId: forwardPort
      summary: Keep a running task ready for connections, until this call or the task ends
      x-role: run
      parameters:
        - $ref: "#/components/parameters/task"
        - {name: port, in: query, required: true, schema: {type: integer}}
      responses:
        "200": {description: An empty answer that ends with the task}
        default: {$ref: "#/components/responses/failed"}
  /v1/tasks/{task}/connect:
    post:
      operationId: connectToPort
      summary: Make one connection to a server on a running task's loopback
      x-role: run
      parameters:
        - $ref: "#/components/parameters/task"
        - {name: port, in: query, required: true, schema: {type: integer}}
      requestBody:
        required: true
        content: {application/octet-stream: {}}
      responses:
        "200": {description: What the server sends, content: {application/octet-stream: {}}}
        default: {$ref: "#/components/responses/failed"}
  /v1/tasks/{task}/secrets:
    post:
      operationId: lendSecrets
      summary: Give a task again the secrets that it was lent before a restart
      x-role: run
      parameters:
        - $ref: "#/components/parameters/task"
      requestBody:
        required: true
        content: {application/json: {schema: {type: array, items: {$ref: "#/components/schemas/Secret"}}}}
      responses:
        "200": {$ref: "#/components/responses/done"}
        default: {$ref: "#/components/responses/failed"}
  /v1/tasks/{task}/grants:
    post:
      operationId: addGrants
      summary: Add grants to a live task for a while
      x-role: admin
      parameters:
        - $ref: "#/components/parameters/task"
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/AddedGrant"}}}
      responses:
        "200": {$ref: "#/components/responses/done"}
        default: {$ref: "#/components/responses/failed"}
  /v1/tasks/{task}/commit:
    post:
      operationId: commitImage
      summary: Make an image of an ended task's files
      x-role: admin
      parameters:
        - $ref: "#/components/parameters/task"
        - {name: name, in: query, required: true, schema: {type: string}, description: "The image's name"}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Image"}}}}
        default: {$ref: "#/components/responses/failed"}
  /v1/prune:
    post:
      operationId: prune
      summary: Free the space of tasks that have ended
      x-role: admin
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/Prune"}}}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Pruned"}}}}
        default: {$ref: "#/components/responses/failed"}
  /v1/proposals:
    get:
      operationId: listProposals
      summary: List the proposals that are not settled, oldest first
      x-role: any
      parameters:
        - {name: last, in: query, schema: {type: integer}, description: "In their place, this many of the latest in any state, up to 10000"}
      responses:
        "200": {description: OK, content: {application/json: {schema: {type: array, items: {$ref: "#/components/schemas/Proposal"}}}}}
        default: {$ref: "#/components/responses/failed"}
  /v1/proposals/{proposal}:
    get:
      operationId: getProposal
      summary: Show a proposal
      x-role: any
      parameters:
        - $ref: "#/components/parameters/proposal"
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Proposal"}}}}
        default: {$ref: "#/components/responses/failed"}
  /v1/proposals/{proposal}/body:
    get:
      operationId: getProposalBody
      summary: Get the bytes that would be sent
      x-role: any
      parameters:
        - $ref: "#/components/parameters/proposal"
      responses:
        "200": {description: OK, content: {application/octet-stream: {}}}
        default: {$ref: "#/components/responses/failed"}
  /v1/proposals/{proposal}/attachments/{name}:
    get:
      operationId: getAttachment
      summary: Get a file that the task attached
      x-role: any
      parameters:
        - $ref: "#/components/parameters/proposal"
        - $ref: "#/components/parameters/name"
      responses:
        "200": {description: OK, content: {application/octet-stream: {}}}
        default: {$ref: "#/components/responses/failed"}
  /v1/decisions:
    post:
      operationId: decide
      summary: Vote on a proposal as it was read, or settle one whose outcome is unknown
      x-role: approve
      parameters:
        - {name: wait, in: query, schema: {type: integer}, description: "0 answers without waiting for the first try to send"}
      requestBody:
        description: The verdict is approve, deny, was-sent or was-not-sent. With for, an approval or a denial covers identical writes for that long, at most 7d.
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/Decision"}}}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Proposal"}}}}
        default: {$ref: "#/components/responses/failed"}
  /v1/standing:
    get:
      operationId: listStanding
      summary: List the standing approvals and denials that have time left
      x-role: approve
      responses:
        "200": {description: OK, content: {application/json: {schema: {type: array, items: {$ref: "#/components/schemas/Standing"}}}}}
        default: {$ref: "#/components/responses/failed"}
  /v1/standing/{standing}:
    delete:
      operationId: removeStanding
      summary: End a standing approval or denial; another person's denial also takes the role admin
      x-role: approve
      parameters:
        - {name: standing, in: path, required: true, schema: {type: string}, description: "An id, or the start of one"}
      responses:
        "200": {$ref: "#/components/responses/done"}
        default: {$ref: "#/components/responses/failed"}
  /v1/backup:
    get:
      operationId: takeBackup
      summary: Take a backup, which holds the node's secrets and keys; only the node's owner and root may
      x-role: admin
      parameters:
        - {name: images, in: query, schema: {type: boolean}, description: Add imported images and models}
      responses:
        "200": {description: OK, content: {application/x-tar: {}}}
        default: {$ref: "#/components/responses/failed"}
  /v1/audit:
    get:
      operationId: exportAudit
      summary: Export the audit log as its seal and then its records
      x-role: admin
      parameters:
        - {name: head, in: query, schema: {type: boolean}, description: Send the seal alone}
      responses:
        "200": {description: OK, content: {application/x-ndjson: {schema: {anyOf: [{$ref: "#/components/schemas/AuditSeal"}, {$ref: "#/components/schemas/AuditRecord"}]}}}}
        default: {$ref: "#/components/responses/failed"}
  /v1/secrets:
    get:
      operationId: listSecrets
      summary: List the secrets, without their values
      x-role: any
      responses:
        "200": {description: OK, content: {application/json: {schema: {type: array, items: {$ref: "#/components/schemas/ListedSecret"}}}}}
        default: {$ref: "#/components/responses/failed"}
    post:
      operationId: setSecret
      summary: Store a secret
      x-role: admin
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/Secret"}}}
      responses:
        "200": {$ref: "#/components/responses/done"}
        default: {$ref: "#/components/responses/failed"}
  /v1/secrets/{name}:
    delete:
      operationId: removeSecret
      summary: Remove a secret
      x-role: admin
      parameters:
        - $ref: "#/components/parameters/name"
      responses:
        "200": {$ref: "#/components/responses/done"}
        default: {$ref: "#/components/responses/failed"}
  /v1/hosts:
    get:
      operationId: listHosts
      summary: List the hosts of hutch.yaml
      x-role: admin
      responses:
        "200": {description: OK, content: {application/json: {schema: {type: array, items: {$ref: "#/components/schemas/Host"}}}}}
        default: {$ref: "#/components/responses/failed"}
  /v1/hosts/{name}:
    put:
      operationId: setHost
      summary: Say how to reach a host
      x-role: admin
      parameters:
        - $ref: "#/components/parameters/name"
      requestBody:
        description: Give certificates as ca_pem; ca is refused.
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/Host"}}}
      responses:
        "200": {$ref: "#/components/responses/done"}
        default: {$ref: "#/components/responses/failed"}
    delete:
      operationId: removeHost
      summary: Remove a host
      x-role: admin
      parameters:
        - $ref: "#/components/parameters/name"
      responses:
        "200": {$ref: "#/components/responses/done"}
        default: {$ref: "#/components/responses/failed"}
  /v1/policy:
    get:
      operationId: getPolicy
      summary: Get the policy's lines, or null where there is none
      x-role: admin
      responses:
        "200": {description: OK, content: {application/json: {schema: {type: [array, "null"], items: {$ref: "#/components/schemas/Grant"}}}}}
        default: {$ref: "#/components/responses/failed"}
  /v1/preapproved:
    get:
      operationId: getPreapproved
      summary: Get the lines that only approve writes in advance
      x-role: admin
      responses:
        "200": {description: OK, content: {application/json: {schema: {type: array, items: {$ref: "#/components/schemas/Grant"}}}}}
        default: {$ref: "#/components/responses/failed"}
  /v1/images:
    get:
      operationId: listImages
      summary: List the images
      x-role: any
      responses:
        "200": {description: OK, content: {application/json: {schema: {type: array, items: {$ref: "#/components/schemas/Image"}}}}}
        default: {$ref: "#/components/responses/failed"}
  /v1/images/{name}:
    put:
      operationId: importImage
      summary: Import an image
      x-role: admin
      parameters:
        - $ref: "#/components/parameters/name"
      requestBody:
        description: Layers in the framing that hutch image import sends, which is not a stable format.
        required: true
        content: {application/octet-stream: {}}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Image"}}}}
        default: {$ref: "#/components/responses/failed"}
    delete:
      operationId: removeImage
      summary: Remove an image
      x-role: admin
      parameters:
        - $ref: "#/components/parameters/name"
      responses:
        "200": {$ref: "#/components/responses/done"}
        default: {$ref: "#/components/responses/failed"}
  /v1/schedules:
    get:
      operationId: listSchedules
      summary: List the schedules
      x-role: any
      responses:
        "200": {description: OK, content: {application/json: {schema: {type: array, items: {$ref: "#/components/schemas/Schedule"}}}}}
        default: {$ref: "#/components/responses/failed"}
  /v1/schedules/{name}:
    delete:
      operationId: removeSchedule
      summary: Remove a schedule, as its owner or an admin
      x-role: any
      parameters:
        - $ref: "#/components/parameters/name"
      responses:
        "200": {$ref: "#/components/responses/done"}
        default: {$ref: "#/components/responses/failed"}
  /v1/schedules/{name}/run:
    post:
      operationId: runSchedule
      summary: Start a run of a schedule now, as its owner or an admin
      description: The next turn stays when it was. The status is 409 while an earlier run is going.
      x-role: run
      parameters:
        - $ref: "#/components/parameters/name"
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Task"}}}}
        default: {$ref: "#/components/responses/failed"}
  /v1/models:
    get:
      operationId: listModels
      summary: List the models
      x-role: any
      responses:
        "200": {description: OK, content: {application/json: {schema: {type: array, items: {$ref: "#/components/schemas/Model"}}}}}
        default: {$ref: "#/components/responses/failed"}
  /v1/models/{name}:
    put:
      operationId: addModel
      summary: Add a model
      x-role: admin
      parameters:
        - $ref: "#/components/parameters/name"
      requestBody:
        description: >-
          A line feed and the model's file follow the JSON. `size` is that file's, in bytes. For an ONNX model with weights in other files,
          give `size`, list those files in `weights` in the order of their names, and send them in that order after the model's.
          `digest` is the one that the model must have. With `copy`, nothing follows, and the files are those of the node's model of that name;
          with `copy_labels`, so are the labels.
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/NewModel"}}}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Model"}}}}
        default: {$ref: "#/components/responses/failed"}
    delete:
      operationId: removeModel
      summary: Remove a model
      x-role: admin
      parameters:
        - $ref: "#/components/parameters/name"
      responses:
        "200": {$ref: "#/components/responses/done"}
        default: {$ref: "#/components/responses/failed"}
  /v1/models/{name}/check:
    post:
      operationId: checkModel
      summary: Refuse a model by its name, settings and size, before its files are sent
      x-role: admin
      parameters:
        - $ref: "#/components/parameters/name"
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/NewModel"}}}
      responses:
        "200": {$ref: "#/components/responses/done"}
        default: {$ref: "#/components/responses/failed"}
  /v1/models/{name}/run:
    post:
      operationId: runModel
      summary: Try a model on a picture
      x-role: admin
      parameters:
        - $ref: "#/components/parameters/name"
      requestBody:
        required: true
        content: {application/octet-stream: {}}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/ModelResult"}}}}
        default: {$ref: "#/components/responses/failed"}
  /v1/power:
    get:
      operationId: getPower
      summary: Show what the node draws, and what it may
      x-role: any
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Power"}}}}
        default: {$ref: "#/components/responses/failed"}
    post:
      operationId: setPower
      summary: Change the power limits; "0" turns one off
      x-role: admin
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/PowerChange"}}}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Power"}}}}
        default: {$ref: "#/components/responses/failed"}
  /v1/console/links:
    post:
      operationId: makeConsoleLink
      summary: Make a one-time link that pairs a browser
      x-role: approve
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/ConsoleLink"}}}}
        default: {$ref: "#/components/responses/failed"}
  /v1/console/devices:
    get:
      operationId: listDevices
      summary: List the caller's paired browsers, or all for an admin
      x-role: any
      responses:
        "200": {description: OK, content: {application/json: {schema: {type: array, items: {$ref: "#/components/schemas/Device"}}}}}
        default: {$ref: "#/components/responses/failed"}
  /v1/console/devices/{device}:
    delete:
      operationId: revokeDevice
      summary: Revoke a paired browser
      x-role: any
      parameters:
        - $ref: "#/components/parameters/device"
      responses:
        "200": {$ref: "#/components/responses/done"}
        default: {$ref: "#/components/responses/failed"}
  /v1/fleet:
    put:
      operationId: joinFleet
      summary: Join a fleet with a one-time token
      x-role: admin
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/Join"}}}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/FleetLink"}}}}
        default: {$ref: "#/components/responses/failed"}
    delete:
      operationId: leaveFleet
      summary: Leave the fleet
      x-role: admin
      responses:
        "200": {$ref: "#/components/responses/done"}
        default: {$ref: "#/components/responses/failed"}
  # The hub's routes. Their server's URL ends in /v1, which keeps these paths apart from the node's.
  /status:
    servers: &hub [{url: "http://127.0.0.1:7440/v1", description: A hub}]
    get:
      operationId: hubStatus
      summary: Describe the hub, with the latest 20 commands that are paused
      tags: [hub]
      x-role: any
      security: [{call: []}]
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/HubStatus"}}}}
        default: {$ref: "#/components/responses/hubFailed"}
  /keys:
    servers: *hub
    get:
      operationId: hubGetKeys
      summary: Get the signed list of keys
      tags: [hub]
      x-role: any
      security: [{call: []}]
      responses:
        "200": {description: OK, content: {application/json: {schema: {type: string}}}}
        default: {$ref: "#/components/responses/hubFailed"}
    put:
      operationId: hubSetKeys
      summary: Replace the list with a later one that the admin has signed
      tags: [hub]
      x-role: admin
      security: [{call: []}]
      requestBody: {required: true, content: {text/plain: {schema: {type: string}}}}
      responses:
        "200": {$ref: "#/components/responses/hubDone"}
        default: {$ref: "#/components/responses/hubFailed"}
  /trust:
    servers: *hub
    get:
      operationId: hubGetTrust
      summary: Get the admin's signed messages about keys
      tags: [hub]
      x-role: any
      security: [{call: []}]
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/HubTrust"}}}}
        default: {$ref: "#/components/responses/hubFailed"}
    put:
      operationId: hubSetTrust
      summary: Take whatever of those messages is newer; all are signed, so the call need not be
      tags: [hub]
      x-role: anyone
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/HubTrust"}}}}
      responses:
        "200": {$ref: "#/components/responses/hubDone"}
        default: {$ref: "#/components/responses/hubFailed"}
  /spare-key:
    servers: *hub
    post:
      operationId: hubAddSpareKey
      summary: Make a second key for the hub, and return its public half
      tags: [hub]
      x-role: admin
      security: [{call: []}]
      responses:
        "200": {description: OK, content: {application/json: {schema: {type: string}}}}
        default: {$ref: "#/components/responses/hubFailed"}
    delete:
      operationId: hubDropSpareKey
      summary: Forget the hub's key that is not in use
      tags: [hub]
      x-role: admin
      security: [{call: []}]
      responses:
        "200": {$ref: "#/components/responses/hubDone"}
        default: {$ref: "#/components/responses/hubFailed"}
  /broker:
    servers: *hub
    put:
      operationId: hubRotateBroker
      summary: Try and keep new settings for the broker, given as the change of the command broker, not encrypted
      tags: [hub]
      x-role: admin
      security: [{call: []}]
      parameters:
        - {name: sha256, in: query, schema: {type: string}, description: "The body's, in hex, so that the call's signature covers it"}
      requestBody: {required: true, content: {application/json: {schema: {type: object}}}}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/HubRotated"}}}}
        default: {$ref: "#/components/responses/hubFailed"}
  /former-brokers:
    servers: *hub
    delete:
      operationId: hubDropFormerBrokers
      summary: Stop serving earlier brokers, and list them
      tags: [hub]
      x-role: admin
      security: [{call: []}]
      responses:
        "200": {description: OK, content: {application/json: {schema: {oneOf: [{type: array, items: {$ref: "#/components/schemas/HubFormerBroker"}}, {type: "null"}]}}}}
        default: {$ref: "#/components/responses/hubFailed"}
  /invites:
    servers: *hub
    get:
      operationId: hubListInvites
      summary: List the signed invites that nodes have used, and how often
      tags: [hub]
      x-role: any
      security: [{call: []}]
      responses:
        "200": {description: OK, content: {application/json: {schema: {oneOf: [{type: array, items: {$ref: "#/components/schemas/HubInvite"}}, {type: "null"}]}}}}
        default: {$ref: "#/components/responses/hubFailed"}
  /nodes:
    servers: *hub
    get:
      operationId: hubListNodes
      summary: List the nodes that match, by address
      tags: [hub]
      x-role: any
      security: [{call: []}]
      parameters:
        - $ref: "#/components/parameters/label"
        - $ref: "#/components/parameters/model"
        - $ref: "#/components/parameters/retired"
        - $ref: "#/components/parameters/afterAddress"
        - $ref: "#/components/parameters/mostNodes"
      responses:
        "200": {description: OK, content: {application/json: {schema: {type: array, items: {$ref: "#/components/schemas/HubNode"}}}}}
        default: {$ref: "#/components/responses/hubFailed"}
  /placement:
    servers: *hub
    get:
      operationId: hubPlace
      summary: Pick the best of the nodes that match
      tags: [hub]
      x-role: any
      security: [{call: []}]
      parameters:
        - $ref: "#/components/parameters/label"
        - $ref: "#/components/parameters/model"
        - $ref: "#/components/parameters/retired"
        - $ref: "#/components/parameters/afterAddress"
        - $ref: "#/components/parameters/mostNodes"
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/HubNode"}}}}
        default: {$ref: "#/components/responses/hubFailed"}
  /schedules:
    servers: *hub
    get:
      operationId: hubListSchedules
      summary: List the schedules of the nodes that match
      tags: [hub]
      x-role: any
      security: [{call: []}]
      parameters:
        - $ref: "#/components/parameters/label"
        - $ref: "#/components/parameters/model"
        - $ref: "#/components/parameters/retired"
        - $ref: "#/components/parameters/afterAddress"
        - $ref: "#/components/parameters/mostNodes"
      responses:
        "200": {description: OK, content: {application/json: {schema: {type: array, items: {$ref: "#/components/schemas/HubSchedule"}}}}}
        default: {$ref: "#/components/responses/hubFailed"}
  /nodes/{node}:
    servers: *hub
    get:
      operationId: hubGetNode
      summary: Show a node
      tags: [hub]
      x-role: any
      security: [{call: []}]
      parameters:
        - $ref: "#/components/parameters/node"
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/HubNode"}}}}
        default: {$ref: "#/components/responses/hubFailed"}
    delete:
      operationId: hubIgnoreNode
      summary: Have this hub ignore a node; unlike hutch fleet revoke, that is unsigned and does not outlast a restore
      tags: [hub]
      x-role: admin
      security: [{call: []}]
      parameters:
        - $ref: "#/components/parameters/node"
      responses:
        "200": {$ref: "#/components/responses/hubDone"}
        default: {$ref: "#/components/responses/hubFailed"}
  /nodes/{node}/audit:
    servers: *hub
    get:
      operationId: hubExportAudit
      summary: Get the hub's copy of a node's log, with its signed head first
      tags: [hub]
      x-role: any
      security: [{call: []}]
      parameters:
        - $ref: "#/components/parameters/node"
        - {name: part, in: query, schema: {type: integer}, description: "One that an alarm has ended, from 1"}
      responses:
        "200": {description: OK, content: {application/x-ndjson: {schema: {anyOf: [{$ref: "#/components/schemas/AuditSeal"}, {$ref: "#/components/schemas/AuditRecord"}]}}}}
        default: {$ref: "#/components/responses/hubFailed"}
  /nodes/{node}/secrets:
    servers: *hub
    get:
      operationId: hubListSecretNames
      summary: List the names of the secrets that a node has held
      tags: [hub]
      x-role: any
      security: [{call: []}]
      parameters:
        - $ref: "#/components/parameters/node"
      responses:
        "200": {description: OK, content: {application/json: {schema: {oneOf: [{type: array, items: {type: string}}, {type: "null"}]}}}}
        default: {$ref: "#/components/responses/hubFailed"}
  /nodes/{node}/alarm:
    servers: *hub
    delete:
      operationId: hubAcknowledgeAlarm
      summary: Acknowledge a node's alarm
      tags: [hub]
      x-role: admin
      security: [{call: []}]
      parameters:
        - $ref: "#/components/parameters/node"
        - {name: reason, in: query, schema: {type: string}, description: "Kept with the alarm"}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/HubAlarm"}}}}
        default: {$ref: "#/components/responses/hubFailed"}
  /deployments:
    servers: *hub
    get:
      operationId: hubListDeployments
      summary: List the deployments, with their converged, waiting and failed nodes
      tags: [hub]
      x-role: any
      security: [{call: []}]
      responses:
        "200": {description: OK, content: {application/json: {schema: {type: array, items: {$ref: "#/components/schemas/HubDeployment"}}}}}
        default: {$ref: "#/components/responses/hubFailed"}
  /desired:
    servers: *hub
    get:
      operationId: hubGetDesired
      summary: Get the admin's signed deployments, labels and sealed secrets
      tags: [hub]
      x-role: admin
      security: [{call: []}]
      responses:
        "200": {description: OK, content: {application/json: {schema: {type: array, items: {type: string}}}}}
        default: {$ref: "#/components/responses/hubFailed"}
    put:
      operationId: hubSetDesired
      summary: Take those of the admin's signed statements that are newer than the hub's, in one commit
      tags: [hub]
      x-role: admin
      security: [{call: []}]
      requestBody: {required: true, content: {application/json: {schema: {type: array, items: {type: string}}}}}
      responses:
        "200": {description: OK, content: {application/json: {schema: {type: "null"}}}}
        default: {$ref: "#/components/responses/hubFailed"}
  /events:
    servers: *hub
    get:
      operationId: hubGetEvents
      summary: Stream tasks' ends with their results, proposals, and nodes' coming, going and problems, oldest first
      tags: [hub]
      x-role: any
      security: [{call: []}]
      parameters:
        - {name: after, in: query, schema: {type: string}, description: "The cursor of an event or of the status; without it, from the oldest event"}
        - {name: follow, in: query, schema: {type: boolean}, description: Wait for more}
        - $ref: "#/components/parameters/ofNode"
        - {name: kind, in: query, schema: {type: array, items: {enum: [task, failure, proposal, problems, online, offline, joined, left]}}}
      responses:
        "200": {description: OK, content: {application/x-ndjson: {schema: {$ref: "#/components/schemas/NodeEvent"}}}}
        "410":
          description: Events after the cursor are lost. The code is cursor_gone, and the error ends with a cursor to go on from.
          content: {application/json: {schema: {$ref: "#/components/schemas/Error"}}}
        default: {$ref: "#/components/responses/hubFailed"}
  /audit:
    servers: *hub
    get:
      operationId: hubSearchAudit
      summary: List audit records, newest first
      tags: [hub]
      x-role: any
      security: [{call: []}]
      parameters:
        - $ref: "#/components/parameters/ofNode"
        - {name: task, in: query, schema: {type: string}, description: "A task's id, the start of that, or a name, for every task that has it"}
        - {name: kind, in: query, schema: {type: string}, description: "A record's kind"}
        - {name: verdict, in: query, schema: {type: string}, description: "A record's verdict"}
        - {name: text, in: query, schema: {type: string}, description: "Words that are each in the record's text, ids or task's name; or a piece of its JSON with a quotation mark"}
        - {name: since, in: query, schema: {type: string}, description: "An age such as 2h, or a date or time, in UTC unless it has a zone"}
        - {name: writes, in: query, schema: {type: boolean}, description: Only those about writes}
        - {name: denied, in: query, schema: {type: boolean}, description: Only refusals and denials}
        - $ref: "#/components/parameters/before"
        - $ref: "#/components/parameters/limit"
      responses:
        "200": {description: OK, content: {application/json: {schema: {type: object, properties: {items: {type: array, items: {$ref: "#/components/schemas/HubRecord"}}, next: {type: integer}}}}}}
        default: {$ref: "#/components/responses/hubFailed"}
  /commands:
    servers: *hub
    get:
      operationId: hubListCommands
      summary: List the commands that wait for their nodes, newest first
      tags: [hub]
      x-role: any
      security: [{call: []}]
      parameters:
        - $ref: "#/components/parameters/ofNode"
        - $ref: "#/components/parameters/ended"
        - $ref: "#/components/parameters/before"
        - $ref: "#/components/parameters/limit"
      responses:
        "200": {description: OK, content: {application/json: {schema: {type: object, properties: {items: {type: array, items: {$ref: "#/components/schemas/HubCommand"}}, next: {type: integer}}}}}}
        default: {$ref: "#/components/responses/hubFailed"}
    post:
      operationId: hubPostCommand
      summary: Queue a signed command; its signer needs the role of its kind
      tags: [hub]
      x-role: any
      security: [{call: []}]
      requestBody: {required: true, content: {application/octet-stream: {}}}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/HubCommand"}}}}
        default: {$ref: "#/components/responses/hubFailed"}
  /commands/{id}:
    servers: *hub
    get:
      operationId: hubGetCommand
      summary: Show what has come of a command
      description: The result of a doctor, journal, config, inventory or exec is encrypted to the key that asked (see Inquiries in protocol.md). Lists leave it out.
      tags: [hub]
      x-role: any
      security: [{call: []}]
      parameters:
        - $ref: "#/components/parameters/hubId"
        - {name: wait, in: query, schema: {type: integer}, description: "Seconds to wait for a final answer, up to 3600"}
        - {name: paused, in: query, schema: {type: boolean}, description: "A pause also ends the wait"}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/HubCommand"}}}}
        default: {$ref: "#/components/responses/hubFailed"}
    delete:
      operationId: hubCancelCommand
      summary: Cancel a waiting command of the caller's, or for the admin anyone's; unless it is unsent, post a recall too
      tags: [hub]
      x-role: any
      security: [{call: []}]
      parameters:
        - $ref: "#/components/parameters/hubId"
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/HubCommand"}}}}
        default: {$ref: "#/components/responses/hubFailed"}
  /blobs/{sha256}:
    servers: *hub
    get:
      operationId: hubGetBlob
      summary: Count the bytes that the hub has of a command's data
      tags: [hub]
      x-role: dispatch
      security: [{call: []}]
      parameters:
        - $ref: "#/components/parameters/sha256"
        - $ref: "#/components/parameters/size"
      responses:
        "200": {description: OK, content: {application/json: {schema: {type: integer}}}}
        default: {$ref: "#/components/responses/hubFailed"}
    put:
      operationId: hubPutBlob
      summary: Append to a command's data
      tags: [hub]
      x-role: dispatch
      security: [{call: []}]
      parameters:
        - $ref: "#/components/parameters/sha256"
        - $ref: "#/components/parameters/size"
        - {name: offset, in: query, schema: {type: integer}, description: "How many bytes the hub has"}
      requestBody: {required: true, content: {application/octet-stream: {}}}
      responses:
        "200": {$ref: "#/components/responses/hubDone"}
        default: {$ref: "#/components/responses/hubFailed"}
  /tasks:
    servers: *hub
    get:
      operationId: hubListTasks
      summary: List the live tasks, newest first
      tags: [hub]
      x-role: any
      security: [{call: []}]
      parameters:
        - $ref: "#/components/parameters/ofNode"
        - $ref: "#/components/parameters/ended"
        - $ref: "#/components/parameters/before"
        - $ref: "#/components/parameters/limit"
      responses:
        "200": {description: OK, content: {application/json: {schema: {type: object, properties: {items: {type: array, items: {$ref: "#/components/schemas/HubTask"}}, next: {type: integer}}}}}}
        default: {$ref: "#/components/responses/hubFailed"}
  /tasks/{id}:
    servers: *hub
    get:
      operationId: hubGetTask
      summary: Show a task
      tags: [hub]
      x-role: any
      security: [{call: []}]
      parameters:
        - $ref: "#/components/parameters/hubTask"
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/HubTask"}}}}
        default: {$ref: "#/components/responses/hubFailed"}
  /tasks/{id}/events:
    servers: *hub
    get:
      operationId: hubGetTaskEvents
      summary: Stream a task's states and its log
      tags: [hub]
      x-role: any
      security: [{call: []}]
      parameters:
        - $ref: "#/components/parameters/hubTask"
        - {name: log, in: query, schema: {type: boolean}, description: "Include the log"}
        - {name: follow, in: query, schema: {type: boolean}, description: "Go on until the task has ended, and its log and outputs are here"}
        - {name: attach, in: query, schema: {type: boolean}, description: "Has no effect on a hub"}
      responses:
        "200": {description: OK, content: {application/x-ndjson: {schema: {$ref: "#/components/schemas/Event"}}}}
        default: {$ref: "#/components/responses/hubFailed"}
  /tasks/{id}/outputs:
    servers: *hub
    get:
      operationId: hubGetOutputs
      summary: Get what was in /out when the task ended
      tags: [hub]
      x-role: any
      security: [{call: []}]
      parameters:
        - $ref: "#/components/parameters/hubTask"
      responses:
        "200": {description: OK, content: {application/x-tar: {}}}
        default: {$ref: "#/components/responses/hubFailed"}
  /proposals:
    servers: *hub
    get:
      operationId: hubListProposals
      summary: List the proposals that wait, newest first
      tags: [hub]
      x-role: any
      security: [{call: []}]
      parameters:
        - $ref: "#/components/parameters/ofNode"
        - $ref: "#/components/parameters/ended"
        - $ref: "#/components/parameters/before"
        - $ref: "#/components/parameters/limit"
      responses:
        "200": {description: OK, content: {application/json: {schema: {type: object, properties: {items: {type: array, items: {$ref: "#/components/schemas/HubProposal"}}, next: {type: integer}}}}}}
        default: {$ref: "#/components/responses/hubFailed"}
  /proposals/{id}:
    servers: *hub
    get:
      operationId: hubGetProposal
      summary: Show a proposal; trust only signed, verified against enrolment
      tags: [hub]
      x-role: any
      security: [{call: []}]
      parameters:
        - $ref: "#/components/parameters/hubId"
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/HubProposal"}}}}
        default: {$ref: "#/components/responses/hubFailed"}
  /proposals/{id}/body:
    servers: *hub
    get:
      operationId: hubGetProposalBody
      summary: Get a proposal's body
      tags: [hub]
      x-role: any
      security: [{call: []}]
      parameters:
        - $ref: "#/components/parameters/hubId"
      responses:
        "200": {description: OK, content: {application/octet-stream: {}}}
        default: {$ref: "#/components/responses/hubFailed"}
  /proposals/{id}/attachments/{index}:
    servers: *hub
    get:
      operationId: hubGetAttachment
      summary: Get one of a proposal's attachments
      tags: [hub]
      x-role: any
      security: [{call: []}]
      parameters:
        - $ref: "#/components/parameters/hubId"
        - {name: index, in: path, required: true, schema: {type: integer}, description: "Its place in the list, from 0"}
      responses:
        "200": {description: OK, content: {application/octet-stream: {}}}
        default: {$ref: "#/components/responses/hubFailed"}
  /backup:
    servers: *hub
    get:
      operationId: hubBackup
      summary: Get a backup of the hub
      tags: [hub]
      x-role: owner
      parameters:
        - {name: images, in: query, schema: {type: boolean}, description: Has no effect on a hub}
      responses:
        "200": {description: OK, content: {application/octet-stream: {}}}
        default: {$ref: "#/components/responses/hubFailed"}
  /console/links:
    servers: *hub
    post:
      operationId: hubMakeConsoleLink
      summary: Make a link that pairs a browser with the hub's console
      tags: [hub]
      x-role: owner
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/ConsoleLink"}}}}
        default: {$ref: "#/components/responses/hubFailed"}
  /console/devices:
    servers: *hub
    get:
      operationId: hubListDevices
      summary: List the paired browsers
      tags: [hub]
      x-role: owner
      responses:
        "200": {description: OK, content: {application/json: {schema: {type: array, items: {$ref: "#/components/schemas/Device"}}}}}
        default: {$ref: "#/components/responses/hubFailed"}
  /console/devices/{device}:
    servers: *hub
    delete:
      operationId: hubRevokeDevice
      summary: Sign a browser out
      tags: [hub]
      x-role: owner
      parameters:
        - $ref: "#/components/parameters/device"
      responses:
        "200": {$ref: "#/components/responses/done"}
        default: {$ref: "#/components/responses/hubFailed"}
components:
  securitySchemes:
    call: {type: http, scheme: bearer, description: "A message of the kind call, signed with an operator's key, as in reference/protocol.md"}
  parameters:
    task: {name: task, in: path, required: true, schema: {type: string}, description: "An id, the start of one, or the name of the latest task"}
    proposal: {name: proposal, in: path, required: true, schema: {type: string}, description: "An id, or the start of one"}
    name: {name: name, in: path, required: true, schema: {type: string}}
    device: {name: device, in: path, required: true, schema: {type: string}}
    node: {name: node, in: path, required: true, schema: {type: string}, description: "A name, or an address with its slash as %2F"}
    hubId: {name: id, in: path, required: true, schema: {type: string}, description: "An id, or the start of one"}
    hubTask: {name: id, in: path, required: true, schema: {type: string}, description: "An id, the start of one, or the name of the latest task"}
    sha256: {name: sha256, in: path, required: true, schema: {type: string}, description: "Of the whole data, in hex"}
    size: {name: size, in: query, required: true, schema: {type: integer}, description: "Of the whole data, in bytes"}
    label: {name: label, in: query, schema: {type: array, items: {type: string}}, description: "KEY=VALUE; every one must match"}
    model: {name: model, in: query, schema: {type: array, items: {type: string}}, description: A model that the node must have}
    retired: {name: all, in: query, schema: {type: boolean}, description: Also nodes that are revoked or replaced}
    afterAddress: {name: after, in: query, schema: {type: string}, description: The address that ended the page before}
    mostNodes: {name: limit, in: query, schema: {type: integer}, description: "The most nodes; without it, all"}
    ofNode: {name: node, in: query, schema: {type: string}, description: "Only this node's, by name or address"}
    ended: {name: all, in: query, schema: {type: boolean}, description: Also those that have ended}
    before: {name: before, in: query, schema: {type: integer}, description: The next of the page before}
    limit: {name: limit, in: query, schema: {type: integer}, description: "The most items: 100 without it, and never more than 1000"}
  responses:
    hubDone: {description: Done, content: {application/json: {schema: {type: "null"}}}}
    hubFailed:
      description: 400 for bad input or an unknown parameter, 401 for a bad signature, 403 for a missing role, 404, 503 for the hub's own failure
      content: {application/json: {schema: {$ref: "#/components/schemas/Error"}}}
    done: {description: Done, content: {application/json: {schema: {type: object}}}}
    failed:
      description: 400 for bad input, 403 for a missing role, 404, 409 for the wrong state, 503 for the node's own failure
      content: {application/json: {schema: {$ref: "#/components/schemas/Error"}}}
  # From here on, the file is written by: go test ./agent/internal/server -run Schemas -update
  schemas:
    AddedGrant:
      type: object
      properties:
        grants: {oneOf: [{type: array, items: {$ref: "#/components/schemas/Grant"}}, {type: "null"}]}
        for: {type: string, format: duration}
    Applied:
      type: object
      properties:
        dir: {type: string}
        files: {oneOf: [{type: array, items: {type: object, properties: {name: {oneOf: [{type: string, contentEncoding: base64}, {type: "null"}]}, version: {type: string}}}}, {type: "null"}]}
    AuditRecord:
      type: object
      properties:
        seq: {type: integer}
        time: {type: string, format: date-time}
        task: {type: string}
        kind: {type: string}
        method: {type: string}
        url: {type: string}
        verdict: {type: string}
        rule: {type: string}
        status: {type: integer}
        secret: {type: string}
        upgrade: {type: string}
        blanked: {type: boolean}
        refused_by: {type: string}
        request: {type: integer}
        principal: {type: string}
        proposal: {type: string}
        message: {type: string}
        standing: {type: string}
        revision: {type: integer}
        digest: {type: string}
        preview_hash: {type: string}
        state: {type: string}
        image: {type: string}
        accel: {type: string}
        bytes_sent: {type: integer}
        bytes_received: {type: integer}
        input_tokens: {type: integer}
        output_tokens: {type: integer}
        detail: {type: string}
    AuditSeal:
      type: object
      properties:
        kind: {type: string}
        format: {type: integer}
        size: {type: integer}
        key: {type: string}
        checkpoint: {type: string}
        kept: {type: string}
        pruned: {type: object, properties: {size: {type: integer}, roots: {type: array, items: {type: array, items: {type: integer}}}}}
    BriefProposal:
      type: object
      required: [id, task, task_name, state, revision, method, url, expires]
      properties:
        id: {type: string}
        task: {type: string}
        task_name: {type: string}
        state: {type: string}
        revision: {type: integer}
        method: {type: string}
        url: {type: string}
        status: {type: integer}
        reason: {type: string}
        expires: {type: string, format: date-time}
    Checkpoint:
      type: object
      required: [number, name, cause, step, time, size, pause_ms]
      properties:
        number: {type: integer}
        name: {type: string}
        cause: {type: string}
        step: {type: integer}
        time: {type: string, format: date-time}
        size: {type: integer}
        pause_ms: {type: number}
        damage: {type: string}
        failed: {type: boolean}
        final: {type: boolean}
    ConsoleLink:
      type: object
      properties:
        url: {type: string}
        expires: {type: string, format: date-time}
        local: {type: boolean}
        problems: {type: array, items: {type: string}}
    Decision:
      type: object
      properties:
        node: {type: string}
        proposal: {type: string}
        revision: {type: integer}
        digest: {type: string}
        preview_hash: {type: string}
        verdict: {type: string}
        reason: {type: string}
        for: {type: string, format: duration}
    Device:
      type: object
      properties:
        id: {type: string}
        name: {type: string}
        person: {type: string}
        uid: {type: integer}
        paired: {type: string, format: date-time}
    EarlierWrite:
      type: object
      required: [id, method, url, state]
      properties:
        id: {type: string}
        method: {type: string}
        url: {type: string}
        state: {type: string}
        status: {type: integer}
        sending: {type: boolean}
        stopped: {type: boolean}
        reason: {type: string}
    Error:
      type: object
      required: [error]
      properties:
        error: {type: string}
        code: {type: string}
    Event:
      type: object
      properties:
        stream: {type: string}
        data: {type: string, contentEncoding: base64}
        task: {$ref: "#/components/schemas/Task"}
        proposal: {$ref: "#/components/schemas/Proposal"}
        exit_code: {type: integer}
        error: {type: string}
    Exec:
      type: object
      properties:
        args: {oneOf: [{type: array, items: {type: string}}, {type: "null"}]}
        cwd: {type: string}
        env: {type: object, additionalProperties: {type: string}}
        timeout: {type: string, format: duration}
        stdin: {type: boolean}
        tty: {type: boolean}
    Finding:
      type: object
      properties:
        check: {type: string}
        code: {type: string}
        level: {type: string}
        summary: {type: string}
        remedy: {type: string}
    FleetLink:
      type: object
      properties:
        fleet: {type: string}
        address: {type: string}
        allows: {type: array, items: {type: string}}
        enrolled: {type: boolean}
        synced: {type: boolean}
        broker: {type: string}
        last_contact: {type: string, format: date-time}
        backlog: {type: integer}
        ignored: {oneOf: [{type: object, additionalProperties: {type: integer}}, {type: "null"}]}
        paused: {type: string}
        problem: {type: string}
        refused: {type: string}
        alarm: {type: string}
        quota: {type: string}
        rotated: {type: string}
        labels: {type: object, additionalProperties: {type: string}}
        deployments: {type: array, items: {type: object, properties: {name: {type: string}, version: {type: integer}, state: {type: string}, reason: {type: string}}}}
    Grant:
      type: object
      properties:
        read: {type: string}
        write: {type: string}
        deny: {type: string}
        tcp: {type: string}
        websocket: {type: string}
        infer: {type: string}
        source: {type: string}
        image: {type: string}
        secret: {type: string}
        api: {type: string}
        approvers: {type: integer}
        branches: {type: array, items: {type: string}}
        tools: {type: array, items: {type: string}}
        actions: {type: array, items: {type: string}}
        models: {type: array, items: {type: string}}
        tokens: {type: string}
        dry_run: {type: object, properties: {query: {type: string}, header: {type: string}, rollback: {type: boolean}}}
        auto: {type: object, properties: {body: {type: array, items: {type: string}}, schema: {}, limit: {type: string}, headers: {type: array, items: {type: string}}}}
        rate: {type: string}
        expire: {type: string, format: duration}
        supersede: {type: string}
    Host:
      type: object
      properties:
        name: {type: string}
        address: {type: string}
        ca: {type: string}
        pin: {type: string}
        plain_http: {type: boolean}
        ca_pem: {type: string}
    HubAlarm:
      type: object
      properties:
        part: {type: integer}
        alarm: {type: string}
        raised: {type: string, format: date-time}
        records: {type: integer}
        evidence: {type: string}
        by: {type: string}
        acknowledged: {type: string, format: date-time}
        reason: {type: string}
    HubCommand:
      type: object
      properties:
        id: {type: string}
        node: {type: string}
        kind: {type: string}
        signer: {type: string}
        state: {type: string}
        reason: {type: string}
        result: {}
        resumes: {type: string, format: date-time}
        expires: {type: string, format: date-time}
        key: {type: string, format: key}
        unsent: {type: boolean}
        proposal: {type: string}
        verdict: {type: string}
    HubDeployment:
      type: object
      properties:
        name: {type: string}
        version: {type: integer}
        serial: {type: integer}
        signed: {type: string, format: date-time}
        select: {type: object, additionalProperties: {type: string}}
        state: {type: string}
        reason: {type: string}
        released: {type: boolean}
        converged: {type: integer}
        waiting: {type: integer}
        failed: {type: integer}
        nodes: {oneOf: [{type: array, items: {type: object, properties: {node: {type: string}, online: {type: boolean}, state: {type: string}, version: {type: integer}, reason: {type: string}, busy: {type: boolean}, first: {type: boolean}, held_back: {type: boolean}, restored: {type: boolean}, lacks_secrets: {type: boolean}}}}, {type: "null"}]}
    HubFormerBroker:
      type: object
      properties:
        url: {type: string}
        problem: {type: string}
        nodes: {oneOf: [{type: array, items: {type: string}}, {type: "null"}]}
    HubInvite:
      type: object
      properties:
        signed: {type: string}
        uses: {type: integer}
    HubNode:
      type: object
      properties:
        name: {type: string}
        address: {type: string}
        state: {type: string}
        restores: {type: integer}
        encrypts: {type: boolean}
        keys_version: {type: integer}
        wiped: {type: boolean}
        online: {type: boolean}
        session: {type: string}
        seq: {type: integer}
        n: {type: integer}
        version: {type: string}
        arch: {type: string}
        board: {type: string}
        labels: {type: object, additionalProperties: {type: string}}
        models: {type: array, items: {type: string}}
        model_memory: {type: integer}
        secrets: {type: array, items: {type: string}}
        allows: {type: array, items: {type: string}}
        config_version: {type: integer}
        problems: {type: array, items: {type: string}}
        desired: {type: object, properties: {have: {type: array, items: {type: string}}, deployments: {type: array, items: {type: object, properties: {name: {type: string}, serial: {type: integer}, version: {type: integer}, state: {type: string}, reason: {type: string}, paused: {type: boolean}, restored: {type: boolean}, untried: {type: boolean}}}}, unused: {type: array, items: {type: string}}}}
        running: {type: integer}
        queued: {type: integer}
        parked: {type: integer}
        watts: {type: number}
        estimated: {type: boolean}
        budget: {type: number}
        headroom: {type: number}
        celsius: {type: number}
        battery: {type: number}
        free_mib: {type: number}
        admin_labels: {type: object, additionalProperties: {type: string}}
        joined: {type: string, format: date-time}
        last_contact: {type: string, format: date-time}
        offline_since: {type: string, format: date-time}
        no_broker: {type: boolean}
        watts_at: {type: string, format: date-time}
        records: {type: integer}
        backlog: {type: integer}
        waiting: {type: integer}
        alarm: {type: string}
        enrolment: {type: string}
        stored: {type: integer}
        over_quota: {type: string}
        acknowledged_alarms: {type: array, items: {$ref: "#/components/schemas/HubAlarm"}}
    HubProposal:
      type: object
      properties:
        id: {type: string}
        task: {type: string}
        task_name: {type: string}
        node: {type: string}
        state: {type: string}
        revision: {type: integer}
        owner: {type: string}
        root: {type: string}
        method: {type: string}
        url: {type: string}
        headers: {oneOf: [{type: object, additionalProperties: {type: array, items: {type: string}}}, {type: "null"}]}
        body_size: {type: integer}
        secret: {type: string}
        digest: {type: string}
        opaque: {type: boolean}
        rule: {type: string}
        preview: {type: string}
        preview_hash: {type: string}
        plan: {type: array, items: {type: object, properties: {method: {type: string}, url: {type: string}, secret: {type: string}, opaque: {type: boolean}, unchanged: {type: boolean}, no_dry_run: {type: string}, state: {type: string}, status: {type: integer}}}}
        already_sent: {type: array, items: {$ref: "#/components/schemas/EarlierWrite"}}
        may_repeat: {type: boolean}
        attachments: {type: array, items: {type: object, properties: {name: {type: string}, size: {type: integer}, digest: {type: string}, from: {type: string}}}}
        approvers: {type: integer}
        votes: {type: array, items: {type: string}}
        created: {type: string, format: date-time}
        expires: {type: string, format: date-time}
        reason: {type: string}
        status: {type: integer}
        sending: {type: boolean}
        approved_by: {type: object, properties: {kind: {type: string}, by: {type: string}, id: {type: string}}}
        missed: {type: string}
        standing: {type: array, items: {type: object, properties: {id: {type: string}, by: {type: string}, for: {type: string, format: duration}, also: {type: integer}}}}
        strict_expiry: {type: boolean}
        supersede: {type: array, items: {type: string}}
        first_asked: {type: string}
        decisions: {type: array, items: {type: object, properties: {command: {type: string}, by: {type: string}, verdict: {type: string}, state: {type: string}, reason: {type: string}}}}
        signed: {type: string}
        address: {type: string}
        enrolment: {type: string}
    HubRecord:
      type: object
      properties:
        seq: {type: integer}
        time: {type: string, format: date-time}
        task: {type: string}
        kind: {type: string}
        method: {type: string}
        url: {type: string}
        verdict: {type: string}
        rule: {type: string}
        status: {type: integer}
        secret: {type: string}
        upgrade: {type: string}
        blanked: {type: boolean}
        refused_by: {type: string}
        request: {type: integer}
        principal: {type: string}
        proposal: {type: string}
        message: {type: string}
        standing: {type: string}
        revision: {type: integer}
        digest: {type: string}
        preview_hash: {type: string}
        state: {type: string}
        image: {type: string}
        accel: {type: string}
        bytes_sent: {type: integer}
        bytes_received: {type: integer}
        input_tokens: {type: integer}
        output_tokens: {type: integer}
        detail: {type: string}
        node: {type: string}
    HubRotated:
      type: object
      properties:
        broker: {type: string}
        confirmed: {type: boolean}
        former_brokers: {type: array, items: {$ref: "#/components/schemas/HubFormerBroker"}}
    HubSchedule:
      type: object
      properties:
        name: {type: string}
        every: {type: string, format: duration}
        owner: {type: string}
        next_in: {type: string, format: duration}
        at: {type: string}
        timezone: {type: string}
        "on": {type: array, items: {type: string}}
        cooldown: {type: string, format: duration}
        last_run: {type: string}
        last_start: {type: string, format: date-time}
        last_state: {type: string}
        last_result: {}
        runs: {type: integer}
        failures: {type: integer}
        skips: {type: integer}
        last_error: {type: string}
        last_skip: {type: string}
        problem: {type: string}
        restored: {type: boolean}
        node: {type: string}
        online: {type: boolean}
        reported: {type: string, format: date-time}
    HubStatus:
      type: object
      properties:
        fleet: {type: string}
        time: {type: string, format: date-time}
        rebuilt: {type: boolean}
        founder: {oneOf: [{type: string, format: key}, {type: "null"}]}
        key: {oneOf: [{type: string, format: key}, {type: "null"}]}
        broker: {type: string}
        problem: {type: string}
        nodes: {type: integer}
        online: {type: integer}
        alarms: {type: integer}
        quota: {type: integer}
        records: {type: integer}
        cursor: {type: string}
        ignored: {oneOf: [{type: object, additionalProperties: {type: integer}}, {type: "null"}]}
        former_brokers: {type: array, items: {$ref: "#/components/schemas/HubFormerBroker"}}
        paused: {type: array, items: {$ref: "#/components/schemas/HubCommand"}}
    HubTask:
      type: object
      properties:
        id: {type: string}
        name: {type: string}
        node: {type: string}
        state: {type: string}
        reason: {type: string}
        exit_code: {oneOf: [{type: integer}, {type: "null"}]}
        steps: {oneOf: [{type: array, items: {$ref: "#/components/schemas/StepState"}}, {type: "null"}]}
        joules: {oneOf: [{type: number}, {type: "null"}]}
        joules_estimated: {type: boolean}
        owner: {type: string}
        parent: {type: string}
        sandbox: {type: boolean}
        ready: {type: boolean}
        started_by: {type: string}
        depth: {type: integer}
        schedule: {type: string}
        trigger: {type: string}
        infer_calls: {type: integer}
        infer_seconds: {type: number}
        infer_cpu_seconds: {type: number}
        infer_input_tokens: {type: integer}
        infer_output_tokens: {type: integer}
        provider_input_tokens: {type: integer}
        provider_output_tokens: {type: integer}
        image: {type: string}
        image_digest: {type: string}
        accel: {type: string}
        memory: {type: string, format: size}
        priority: {type: string}
        created: {type: string, format: date-time}
        ended: {type: string, format: date-time}
        workspace: {type: string}
        outputs: {type: integer}
        result: {}
        result_error: {type: string}
        dropped: {type: boolean}
        refusals: {type: array, items: {type: object, properties: {grant: {$ref: "#/components/schemas/Grant"}, or_read: {$ref: "#/components/schemas/Grant"}, policy: {type: boolean}}}}
        version: {type: string}
        log_end: {type: integer}
        checkpoints: {type: array, items: {$ref: "#/components/schemas/Checkpoint"}}
        outputs_size: {type: integer}
        repeats: {$ref: "#/components/schemas/Schedule"}
        address: {type: string}
    HubTrust:
      type: object
      properties:
        admins: {type: array, items: {type: string}}
        keys: {type: string}
        hub_key: {type: string}
    Image:
      type: object
      properties:
        name: {type: string}
        digest: {type: string}
        source: {type: string}
        arch: {type: string}
        size: {type: integer}
        built_in: {type: boolean}
        config: {type: object, properties: {env: {type: array, items: {type: string}}, entrypoint: {type: array, items: {type: string}}, cmd: {type: array, items: {type: string}}, user: {type: string}, working_dir: {type: string}}}
        problem: {type: string}
    Input:
      type: object
      properties:
        data: {type: string, contentEncoding: base64}
        end: {type: boolean}
        rows: {type: integer}
        columns: {type: integer}
    Join:
      type: object
      properties:
        token: {type: string}
        name: {type: string}
        allows: {type: array, items: {type: string}}
        replace: {type: boolean}
        wait: {type: string, format: duration}
        broker: {type: object, properties: {urls: {oneOf: [{type: array, items: {type: string}}, {type: "null"}]}, username: {type: string}, password: {type: string}, ca: {type: string}, cert: {type: string}, key: {type: string}, pin: {type: string}}}
    ListedSecret:
      type: object
      properties:
        name: {type: string}
        source: {type: string}
        aws: {type: boolean}
        hosts: {oneOf: [{type: array, items: {type: object, properties: {host: {type: string}, header: {type: string}, basic: {type: string}}}}, {type: "null"}]}
    Model:
      type: object
      properties:
        name: {type: string}
        digest: {type: string}
        size: {type: integer}
        labels: {type: integer}
        settings: {type: object, properties: {file: {type: string}, labels: {type: string}, format: {type: string}, result: {type: string}, detector: {type: string}, size: {type: string}, fit: {type: string}, order: {type: string}, mean: {type: array, items: {type: number}}, std: {type: array, items: {type: number}}, crop: {type: number}, resample: {type: string}, layout: {type: string}, score: {type: number}, overlap: {type: number}, context: {type: integer}}}
        source: {type: string}
        provider: {type: string}
        problem: {type: string}
        pictures: {type: string}
        inputs: {type: array, items: {type: object, properties: {name: {type: string}, datatype: {type: string}, shape: {oneOf: [{type: array, items: {type: integer}}, {type: "null"}]}}}}
        outputs: {type: array, items: {type: object, properties: {name: {type: string}, datatype: {type: string}, shape: {oneOf: [{type: array, items: {type: integer}}, {type: "null"}]}}}}
    ModelResult:
      type: object
      properties:
        text: {type: string}
        classes: {type: array, items: {type: object, properties: {index: {type: integer}, label: {type: string}, score: {type: number}}}}
        regions: {type: array, items: {type: object, properties: {x: {type: integer}, y: {type: integer}, width: {type: integer}, height: {type: integer}, score: {type: number}, text: {type: string}}}}
        boxes: {type: array, items: {type: object, properties: {index: {type: integer}, label: {type: string}, score: {type: number}, x: {type: integer}, y: {type: integer}, width: {type: integer}, height: {type: integer}}}}
        model: {type: string}
        provider: {type: string}
        ms: {type: number}
    NewModel:
      type: object
      properties:
        settings: {type: object, properties: {file: {type: string}, labels: {type: string}, format: {type: string}, result: {type: string}, detector: {type: string}, size: {type: string}, fit: {type: string}, order: {type: string}, mean: {type: array, items: {type: number}}, std: {type: array, items: {type: number}}, crop: {type: number}, resample: {type: string}, layout: {type: string}, score: {type: number}, overlap: {type: number}, context: {type: integer}}}
        labels: {type: array, items: {type: string}}
        size: {type: integer}
        weights: {type: array, items: {type: object, properties: {name: {type: string}, size: {type: integer}}}}
        digest: {type: string}
        copy: {type: string}
        copy_labels: {type: boolean}
    NodeEvent:
      type: object
      required: [cursor, time, kind]
      properties:
        cursor: {type: string}
        time: {type: string, format: date-time}
        kind: {type: string}
        node: {type: string}
        address: {type: string}
        task: {$ref: "#/components/schemas/Task"}
        proposal: {$ref: "#/components/schemas/BriefProposal"}
        problems: {type: array, items: {type: string}}
        reason: {type: string}
        skipped: {type: integer}
    Power:
      type: object
      properties:
        watts: {type: number}
        estimated: {type: boolean}
        source: {type: string}
        idle: {type: number}
        budget: {type: number}
        headroom: {oneOf: [{type: number}, {type: "null"}]}
        board: {type: string}
        board_title: {type: string}
        mode: {type: string}
        today_wh: {type: number}
        daily_wh: {type: number}
        battery: {oneOf: [{type: number}, {type: "null"}]}
        battery_status: {type: string}
        battery_floor: {type: number}
        temperature: {oneOf: [{type: number}, {type: "null"}]}
        max_temp: {type: number}
        under_voltage: {type: boolean}
        flags: {type: array, items: {type: string}}
        changed_by: {type: string}
        throttle: {type: string}
        holds: {type: array, items: {type: string}}
        warnings: {oneOf: [{type: array, items: {type: string}}, {type: "null"}]}
        tasks: {type: array, items: {type: object, properties: {id: {type: string}, name: {type: string}, state: {type: string}, priority: {type: string}, reason: {type: string}, watts: {type: number}, joules: {type: number}, cores: {oneOf: [{type: number}, {type: "null"}]}}}}
        history: {oneOf: [{type: array, items: {type: object, properties: {time: {type: string, format: date-time}, watts: {type: number}, budget: {type: number}}}}, {type: "null"}]}
    PowerChange:
      type: object
      properties:
        budget: {type: string, format: power}
        daily: {type: string, format: energy}
        battery_floor: {type: string, format: percent}
        max_temp: {type: string, format: temperature}
        reset: {type: boolean}
    Proposal:
      type: object
      required: [id, task, task_name, node, state, revision, method, url, headers, body_size, digest, rule, preview, preview_hash, approvers, created, expires]
      properties:
        id: {type: string}
        task: {type: string}
        task_name: {type: string}
        node: {type: string}
        state: {type: string}
        revision: {type: integer}
        owner: {type: string}
        root: {type: string}
        method: {type: string}
        url: {type: string}
        headers: {oneOf: [{type: object, additionalProperties: {type: array, items: {type: string}}}, {type: "null"}]}
        body_size: {type: integer}
        secret: {type: string}
        digest: {type: string}
        opaque: {type: boolean}
        rule: {type: string}
        preview: {type: string}
        preview_hash: {type: string}
        plan: {type: array, items: {type: object, properties: {method: {type: string}, url: {type: string}, secret: {type: string}, opaque: {type: boolean}, unchanged: {type: boolean}, no_dry_run: {type: string}, state: {type: string}, status: {type: integer}}}}
        already_sent: {type: array, items: {$ref: "#/components/schemas/EarlierWrite"}}
        may_repeat: {type: boolean}
        attachments: {type: array, items: {type: object, properties: {name: {type: string}, size: {type: integer}, digest: {type: string}, from: {type: string}}}}
        approvers: {type: integer}
        votes: {type: array, items: {type: string}}
        created: {type: string, format: date-time}
        expires: {type: string, format: date-time}
        reason: {type: string}
        status: {type: integer}
        sending: {type: boolean}
        approved_by: {type: object, properties: {kind: {type: string}, by: {type: string}, id: {type: string}}}
        missed: {type: string}
        standing: {type: array, items: {type: object, properties: {id: {type: string}, by: {type: string}, for: {type: string, format: duration}, also: {type: integer}}}}
        strict_expiry: {type: boolean}
        supersede: {type: array, items: {type: string}}
        first_asked: {type: string}
        decisions: {type: array, items: {type: object, properties: {command: {type: string}, by: {type: string}, verdict: {type: string}, state: {type: string}, reason: {type: string}}}}
    Prune:
      type: object
      properties:
        older_than: {type: string, format: duration}
        tasks: {type: boolean}
        templates: {type: boolean}
    Pruned:
      type: object
      properties:
        tasks: {type: integer}
        bytes: {type: integer}
    Restore:
      type: object
      properties:
        checkpoint: {type: string}
        exec: {$ref: "#/components/schemas/Exec"}
        skip: {type: boolean}
    Restored:
      type: object
      required: [task, sent]
      properties:
        task: {$ref: "#/components/schemas/Task"}
        sent: {oneOf: [{type: array, items: {$ref: "#/components/schemas/EarlierWrite"}}, {type: "null"}]}
        retries: {type: string}
    Schedule:
      type: object
      properties:
        name: {type: string}
        every: {type: string, format: duration}
        owner: {type: string}
        next_in: {type: string, format: duration}
        at: {type: string}
        timezone: {type: string}
        "on": {type: array, items: {type: string}}
        cooldown: {type: string, format: duration}
        last_run: {type: string}
        last_start: {type: string, format: date-time}
        last_state: {type: string}
        last_result: {}
        runs: {type: integer}
        failures: {type: integer}
        skips: {type: integer}
        last_error: {type: string}
        last_skip: {type: string}
        problem: {type: string}
        restored: {type: boolean}
    Secret:
      type: object
      properties:
        name: {type: string}
        value: {type: string}
        certificate: {type: string}
        aws: {type: object, properties: {key_id: {type: string}, secret: {type: string}, session_token: {type: string}, expires: {type: string, format: date-time}}}
        oauth2: {type: object, properties: {token_url: {type: string}, client_id: {type: string}, client_secret: {type: string}, refresh_token: {type: string}, scopes: {type: array, items: {type: string}}}}
        hosts: {oneOf: [{type: array, items: {type: object, properties: {host: {type: string}, header: {type: string}, basic: {type: string}}}}, {type: "null"}]}
    Spec:
      type: object
      properties:
        name: {type: string}
        image: {type: string}
        cpus: {type: integer}
        memory: {type: string, format: size}
        disk: {type: string, format: size}
        timeout: {type: string, format: duration}
        priority: {type: string}
        energy: {type: string, format: energy}
        every: {type: string, format: duration}
        at: {type: string}
        timezone: {type: string}
        "on": {type: array, items: {type: string}}
        cooldown: {type: string, format: duration}
        state: {type: string, format: size}
        env: {type: object, additionalProperties: {type: string}}
        inputs: {type: array, items: {type: string}}
        use: {type: array, items: {type: string}}
        grants: {type: array, items: {$ref: "#/components/schemas/Grant"}}
        steps: {type: array, items: {$ref: "#/components/schemas/Step"}}
        sandbox: {type: boolean}
        checkpoints: {type: boolean}
        user: {type: string}
        entrypoint: {type: array, items: {type: string}}
    Standing:
      type: object
      properties:
        id: {type: string}
        node: {type: string}
        verdict: {type: string}
        by: {type: string}
        reason: {type: string}
        owner: {type: string}
        task_name: {type: string}
        root: {type: string}
        task: {type: string}
        method: {type: string}
        url: {type: string}
        digest: {type: string}
        proposal: {type: string}
        created: {type: string, format: date-time}
        for: {type: string, format: duration}
        left: {type: string, format: duration}
        used: {type: integer}
        suspended: {type: string}
    Status:
      type: object
      properties:
        node: {type: string}
        version: {type: string}
        pid: {type: integer}
        home: {type: string}
        arch: {type: string}
        accel: {type: string}
        accel_reason: {type: string}
        policy: {type: boolean}
        principal: {type: string}
        roles: {oneOf: [{type: array, items: {type: string}}, {type: "null"}]}
        tasks: {oneOf: [{type: object, additionalProperties: {type: integer}}, {type: "null"}]}
        proposals: {type: integer}
        memory: {type: string, format: size}
        memory_used: {type: string, format: size}
        disk: {type: object, properties: {free: {type: integer}, log: {type: integer}, log_share: {type: integer}}}
        standby: {type: boolean}
        fleet: {$ref: "#/components/schemas/FleetLink"}
        problems: {oneOf: [{type: array, items: {type: string}}, {type: "null"}]}
    Step:
      type: object
      properties:
        name: {type: string}
        run: {type: [string, array], items: {type: string}}
        plan: {type: boolean}
    StepState:
      type: object
      required: [name, state, exit_code]
      properties:
        name: {type: string}
        state: {type: string}
        exit_code: {oneOf: [{type: integer}, {type: "null"}]}
        rehearsal: {type: boolean}
    Submission:
      type: object
      properties:
        spec: {$ref: "#/components/schemas/Spec"}
        secrets: {type: array, items: {$ref: "#/components/schemas/Secret"}}
        workspace: {$ref: "#/components/schemas/Workspace"}
        stdin: {type: boolean}
        tty: {type: boolean}
    Task:
      type: object
      required: [id, name, node, state, exit_code, steps, joules, owner, image, memory, priority, created, outputs]
      properties:
        id: {type: string}
        name: {type: string}
        node: {type: string}
        state: {type: string}
        reason: {type: string}
        exit_code: {oneOf: [{type: integer}, {type: "null"}]}
        steps: {oneOf: [{type: array, items: {$ref: "#/components/schemas/StepState"}}, {type: "null"}]}
        joules: {oneOf: [{type: number}, {type: "null"}]}
        joules_estimated: {type: boolean}
        owner: {type: string}
        parent: {type: string}
        sandbox: {type: boolean}
        ready: {type: boolean}
        started_by: {type: string}
        depth: {type: integer}
        schedule: {type: string}
        trigger: {type: string}
        infer_calls: {type: integer}
        infer_seconds: {type: number}
        infer_cpu_seconds: {type: number}
        infer_input_tokens: {type: integer}
        infer_output_tokens: {type: integer}
        provider_input_tokens: {type: integer}
        provider_output_tokens: {type: integer}
        image: {type: string}
        image_digest: {type: string}
        accel: {type: string}
        memory: {type: string, format: size}
        priority: {type: string}
        created: {type: string, format: date-time}
        ended: {type: string, format: date-time}
        workspace: {type: string}
        outputs: {type: integer}
        result: {}
        result_error: {type: string}
        dropped: {type: boolean}
        refusals: {type: array, items: {type: object, properties: {grant: {$ref: "#/components/schemas/Grant"}, or_read: {$ref: "#/components/schemas/Grant"}, policy: {type: boolean}}}}
    Workspace:
      type: object
      properties:
        dir: {type: string}
        except: {type: array, items: {type: string}}
        ignore: {type: array, items: {type: object, properties: {line: {type: string}, below: {type: string}, hutch: {type: boolean}, ignore_case: {type: boolean}}}}
