openapi: 3.1.0
info:
  title: Undercroft
  version: "1"
  description: >-
    The routes that Ironic's and Heat's APIs lack. Later versions may add fields to any answer, and values to
    `Cause`, `EventKind` and `Mark`. docs/limits.md has the limits on a body.
security: [{bearer: []}, {header: []}, {basic: []}]

paths:
  /api/v1/fleet:
    get:
      operationId: getFleet
      summary: Every node in brief, or those that have changed
      parameters:
        - {name: cursor, in: query, schema: {type: string}, description: That of the last answer.}
      responses:
        "200":
          description: The nodes, in no order.
          content: {application/json: {schema: {$ref: "#/components/schemas/Fleet"}}}
        default: {$ref: "#/components/responses/Error"}

  /api/v1/node-list:
    get:
      operationId: exportNodes
      summary: Write the nodes as a list that imports again, without passwords
      parameters:
        - {name: format, in: query, schema: {type: string, enum: [json, yaml, csv], default: json}}
      responses:
        "200":
          description: The list, as a download.
          headers:
            Content-Disposition: {required: true, schema: {type: string, pattern: ^attachment}}
          content:
            application/json: {schema: {$ref: "#/components/schemas/NodeList"}}
            application/yaml: {schema: {$ref: "#/components/schemas/NodeList"}}
            text/csv: {}
        default: {$ref: "#/components/responses/Error"}
    post:
      operationId: importNodes
      summary: Enrol or update the nodes in a list, all or none
      parameters:
        - name: dry_run
          in: query
          description: Changes nothing, and answers 200 even if there are problems.
          schema: {type: boolean, default: false}
        - name: only_new
          in: query
          description: Makes a node that is enrolled already a problem.
          schema: {type: boolean, default: false}
      requestBody:
        description: The file's bytes. Its shape is told from its content, whatever the Content-Type.
        required: true
        content: {"*/*": {}}
      responses:
        "200":
          description: What was done, or would be.
          content: {application/json: {schema: {$ref: "#/components/schemas/ImportReport"}}}
        "400": {$ref: "#/components/responses/Error", description: The message has one problem a line.}
        default: {$ref: "#/components/responses/Error"}

  /api/v1/nodes/{node}/why:
    parameters: [{$ref: "#/components/parameters/node"}]
    get:
      operationId: getDiagnosis
      summary: Where a node stopped, and what to check
      responses:
        "200":
          description: How the node stands.
          content: {application/json: {schema: {$ref: "#/components/schemas/Diagnosis"}}}
        default: {$ref: "#/components/responses/Error"}

  /api/v1/nodes/{node}/phases:
    parameters: [{$ref: "#/components/parameters/node"}]
    get:
      operationId: listPhases
      summary: Where a node's time went
      responses:
        "200":
          description: The last 20 operations, oldest first.
          content:
            application/json:
              schema:
                type: object
                required: [operations]
                properties: {operations: {type: array, items: {$ref: "#/components/schemas/Operation"}}}
        default: {$ref: "#/components/responses/Error"}

  /api/v1/nodes/{node}/timeline:
    parameters: [{$ref: "#/components/parameters/node"}]
    get:
      operationId: listEvents
      summary: A node's steps, exchanges and transfers
      parameters:
        - {name: after, in: query, schema: {type: integer, default: 0}, description: The last `id` seen.}
      responses:
        "200":
          description: At most 1,000 events, oldest first.
          content:
            application/json:
              schema:
                type: object
                required: [events]
                properties: {events: {type: array, items: {$ref: "#/components/schemas/Event"}}}
        default: {$ref: "#/components/responses/Error"}

  /api/v1/nodes/{node}/hardware:
    parameters: [{$ref: "#/components/parameters/node"}]
    get:
      operationId: getHardware
      summary: What the agent found in a node
      responses:
        "200":
          description: The last report.
          content: {application/json: {schema: {$ref: "#/components/schemas/Hardware"}}}
        "404": {$ref: "#/components/responses/Error", description: "No such node, or no agent has run on it."}
        default: {$ref: "#/components/responses/Error"}

  /api/v1/nodes/{node}/sensors:
    parameters: [{$ref: "#/components/parameters/node"}]
    get:
      operationId: listSensors
      summary: Read the BMC's sensors
      responses:
        "200":
          description: The readings.
          content:
            application/json:
              schema:
                type: object
                required: [sensors]
                properties: {sensors: {type: array, items: {$ref: "#/components/schemas/Sensor"}}}
        "502": {$ref: "#/components/responses/Error", description: The BMC failed.}
        default: {$ref: "#/components/responses/Error"}

  /api/v1/nodes/{node}/event-log:
    parameters: [{$ref: "#/components/parameters/node"}]
    get:
      operationId: listLogEntries
      summary: Read the BMC's event log
      responses:
        "200":
          description: The newest 1,000 entries, oldest first.
          content:
            application/json:
              schema:
                type: object
                required: [entries]
                properties: {entries: {type: array, items: {$ref: "#/components/schemas/LogEntry"}}}
        "502": {$ref: "#/components/responses/Error", description: The BMC failed.}
        default: {$ref: "#/components/responses/Error"}

  /api/v1/nodes/{node}/console:
    parameters: [{$ref: "#/components/parameters/node"}]
    get:
      operationId: readConsole
      summary: Follow the serial console, over IPMI
      parameters:
        - name: force
          in: query
          description: Takes the console from another program that holds it at the BMC.
          schema: {type: boolean, default: false}
      responses:
        "200":
          description: The console's bytes, until it is lost or the client leaves.
          content: {application/octet-stream: {}}
        "502": {$ref: "#/components/responses/Error", description: The BMC failed.}
        default: {$ref: "#/components/responses/Error"}
    post:
      operationId: writeConsole
      summary: Type on the serial console, while a GET of it is open
      requestBody: {required: true, content: {application/octet-stream: {}}}
      responses:
        "204": {description: The bytes are queued.}
        "502": {$ref: "#/components/responses/Error", description: The BMC failed.}
        default: {$ref: "#/components/responses/Error"}

  /api/v1/nodes/{node}/console/log:
    parameters: [{$ref: "#/components/parameters/node"}]
    get:
      operationId: getConsoleLog
      summary: What the console showed during the last deploy
      responses:
        "200":
          description: The recording.
          content:
            application/json: {schema: {type: object, required: [log], properties: {log: {type: string}}}}
        "404": {$ref: "#/components/responses/Error", description: "No such node, or no recording."}
        default: {$ref: "#/components/responses/Error"}

  /api/v1/stacks/{stack}/servers:
    parameters:
      - {name: stack, in: path, required: true, schema: {type: string}, description: A name or a UUID.}
    get:
      operationId: listServers
      summary: The node, address and progress of each of a stack's servers
      responses:
        "200":
          description: The servers that have a node. One that is being replaced is listed with both.
          content:
            application/json:
              schema:
                type: object
                required: [servers]
                properties: {servers: {type: array, items: {$ref: "#/components/schemas/Server"}}}
        default: {$ref: "#/components/responses/Error"}

  /api/v1/images:
    get:
      operationId: listImages
      summary: List the images
      responses:
        "200":
          description: The images.
          content:
            application/json:
              schema:
                type: object
                required: [images]
                properties: {images: {type: array, items: {$ref: "#/components/schemas/Image"}}}
        default: {$ref: "#/components/responses/Error"}

  /api/v1/images/{name}:
    parameters: [{$ref: "#/components/parameters/name"}]
    put:
      operationId: importImage
      summary: Import an image, or point its name at new content
      parameters:
        - name: format
          in: query
          description: Refuses an image that is in another format, once unpacked.
          schema: {$ref: "#/components/schemas/ImageFormat"}
        - name: max_gib
          in: query
          description: The most that may be uploaded, and that a compressed image may unpack to.
          schema: {type: integer, minimum: 0, default: 256}
      requestBody:
        description: A raw or qcow2 file, plain or compressed with gzip, xz or zstd.
        required: true
        content: {application/octet-stream: {}}
      responses:
        "201":
          description: The image.
          content: {application/json: {schema: {$ref: "#/components/schemas/Image"}}}
        "507": {$ref: "#/components/responses/Error", description: The server cannot store it.}
        default: {$ref: "#/components/responses/Error"}
    delete:
      operationId: deleteImage
      summary: Delete an image's name
      responses:
        "204": {$ref: "#/components/responses/Deleted"}
        default: {$ref: "#/components/responses/Error"}

  /api/v1/manifests/{digest}:
    parameters: [{$ref: "#/components/parameters/digest"}]
    get:
      operationId: getManifest
      summary: The manifest that an image's digest names
      responses:
        "200":
          description: The JSON whose BLAKE3 hash is the digest.
          content: {application/octet-stream: {}}
        default: {$ref: "#/components/responses/Error"}

  /api/v1/chunks/{digest}:
    parameters: [{$ref: "#/components/parameters/digest"}]
    get:
      operationId: getChunk
      summary: A chunk that a manifest lists
      responses:
        "200":
          description: One zstd frame, whose content has the digest as its BLAKE3 hash.
          content: {application/octet-stream: {}}
        default: {$ref: "#/components/responses/Error"}

  /api/v1/flavors:
    get:
      operationId: listFlavors
      summary: List the flavors
      responses:
        "200":
          description: The flavors.
          content:
            application/json:
              schema:
                type: object
                required: [flavors]
                properties: {flavors: {type: array, items: {$ref: "#/components/schemas/Flavor"}}}
        default: {$ref: "#/components/responses/Error"}
    post:
      operationId: addFlavor
      summary: Add a flavor
      requestBody:
        required: true
        content:
          application/json: {schema: {$ref: "#/components/schemas/NewFlavor", unevaluatedProperties: false}}
      responses:
        "201":
          description: The flavor.
          content: {application/json: {schema: {$ref: "#/components/schemas/Flavor"}}}
        "409": {$ref: "#/components/responses/Error", description: The name is taken.}
        default: {$ref: "#/components/responses/Error"}

  /api/v1/flavors/{name}:
    parameters: [{$ref: "#/components/parameters/name"}]
    delete:
      operationId: deleteFlavor
      summary: Delete a flavor
      responses:
        "204": {$ref: "#/components/responses/Deleted"}
        default: {$ref: "#/components/responses/Error"}

  /api/v1/keys:
    get:
      operationId: listKeys
      summary: List the SSH keys
      responses:
        "200":
          description: The keys.
          content:
            application/json:
              schema:
                type: object
                required: [keys]
                properties: {keys: {type: array, items: {$ref: "#/components/schemas/Key"}}}
        default: {$ref: "#/components/responses/Error"}
    post:
      operationId: addKey
      summary: Add an SSH key
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/Key", unevaluatedProperties: false}}}
      responses:
        "201":
          description: The key.
          content: {application/json: {schema: {$ref: "#/components/schemas/Key"}}}
        "409": {$ref: "#/components/responses/Error", description: The name is taken.}
        default: {$ref: "#/components/responses/Error"}

  /api/v1/keys/{name}:
    parameters: [{$ref: "#/components/parameters/name"}]
    delete:
      operationId: deleteKey
      summary: Delete an SSH key
      responses:
        "204": {$ref: "#/components/responses/Deleted"}
        default: {$ref: "#/components/responses/Error"}

  /api/v1/networks:
    get:
      operationId: listNetworks
      summary: List the networks
      responses:
        "200":
          description: The site's own, and then one for each subnet that a stack has made.
          content:
            application/json:
              schema:
                type: object
                required: [networks]
                properties: {networks: {type: array, items: {$ref: "#/components/schemas/ListedNetwork"}}}
        default: {$ref: "#/components/responses/Error"}
    post:
      operationId: addNetwork
      summary: Add a network other than ctlplane, which the server's configuration sets
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/NewNetwork"}}}
      responses:
        "201":
          description: The network.
          content: {application/json: {schema: {$ref: "#/components/schemas/Network"}}}
        "409": {$ref: "#/components/responses/Error", description: "Its name, VLAN or untagged range is taken."}
        default: {$ref: "#/components/responses/Error"}

  /api/v1/networks/{name}:
    parameters: [{$ref: "#/components/parameters/name"}]
    delete:
      operationId: deleteNetwork
      summary: Delete a network other than ctlplane
      responses:
        "204": {description: It is deleted.}
        "409": {$ref: "#/components/responses/Error", description: A stack made it or holds an address in it.}
        default: {$ref: "#/components/responses/Error"}

  /api/v1/openapi.yaml:
    get:
      operationId: getOpenApi
      summary: This document
      responses:
        "200": {description: The server's own version of it., content: {application/yaml: {}}}
        default: {$ref: "#/components/responses/Error"}

  /metrics:
    get:
      operationId: getMetrics
      summary: Metrics for Prometheus
      responses:
        "200": {description: "The text exposition format, version 0.0.4.", content: {text/plain: {}}}
        default: {$ref: "#/components/responses/Error"}

  /healthz:
    get:
      operationId: checkHealth
      summary: Whether the server runs
      security: []
      responses:
        "200": {description: It does., content: {text/plain: {}}}

  /readyz:
    get:
      operationId: checkReadiness
      summary: Whether the database answers, and the server has its lease
      security: []
      responses:
        "200": {description: It does., content: {text/plain: {}}}
        "503": {description: It does not., content: {text/plain: {}}}

  /api/v1/whoami:
    get:
      operationId: getCaller
      summary: The name and the role of the request's token
      responses:
        "200":
          description: The caller.
          content: {application/json: {schema: {$ref: "#/components/schemas/Caller"}}}
        default: {$ref: "#/components/responses/Error"}

  /api/v1/tokens:
    get:
      operationId: listTokens
      summary: List the named tokens (admin)
      responses:
        "200":
          description: The tokens, without their secrets.
          content:
            application/json:
              schema:
                type: object
                required: [tokens]
                properties: {tokens: {type: array, items: {$ref: "#/components/schemas/Token"}}}
        default: {$ref: "#/components/responses/Error"}
    post:
      operationId: createToken
      summary: Make a token (admin)
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/Caller"}}}
      responses:
        "201":
          description: The only answer that has its secret.
          content: {application/json: {schema: {$ref: "#/components/schemas/NewToken"}}}
        "409": {$ref: "#/components/responses/Error", description: The name is taken.}
        default: {$ref: "#/components/responses/Error"}

  /api/v1/tokens/{name}:
    parameters: [{$ref: "#/components/parameters/name"}]
    delete:
      operationId: revokeToken
      summary: Revoke a token (admin)
      responses:
        "204":
          description: It is refused from now on.
        default: {$ref: "#/components/responses/Error"}

  /api/v1/audit:
    get:
      operationId: listAuditEntries
      summary: Who changed what, and who was refused (admin)
      parameters:
        - {name: token, in: query, schema: {type: string}, description: A token's name.}
        - {name: before, in: query, schema: {type: integer}, description: The last `id` seen.}
        - {name: limit, in: query, schema: {type: integer, minimum: 0, default: 1000}}
      responses:
        "200":
          description: At most 1,000 entries, newest first.
          content:
            application/json:
              schema:
                type: object
                required: [entries]
                properties: {entries: {type: array, items: {$ref: "#/components/schemas/AuditEntry"}}}
        default: {$ref: "#/components/responses/Error"}

components:
  securitySchemes:
    bearer: {type: http, scheme: bearer, description: "A named token, or the content of the server's `admin-token`."}
    header: {type: apiKey, in: header, name: X-Auth-Token, description: The same token.}
    basic: {type: http, scheme: basic, description: "The token's name, with the token as password."}

  parameters:
    digest: {name: digest, in: path, required: true, schema: {type: string, pattern: "^[0-9a-f]{64}$"}}
    name: {name: name, in: path, required: true, schema: {$ref: "#/components/schemas/Name"}}
    node: {name: node, in: path, required: true, schema: {type: string}, description: A name or a UUID.}

  responses:
    Deleted: {description: It is deleted. A stack that used it keeps its own copy.}
    Error:
      description: 400 for a bad request, 401 for a wrong token, 403 for too low a role, and 404 for a name that names nothing.
      content: {application/json: {schema: {$ref: "#/components/schemas/Error"}}}

  schemas:
    Caller:
      type: object
      required: [name, role]
      properties:
        name: {$ref: "#/components/schemas/Name"}
        role: {type: string, enum: [reader, operator, admin]}
    Token:
      $ref: "#/components/schemas/Caller"
      required: [created_at]
      properties: {created_at: {type: string, format: date-time}}
    NewToken:
      $ref: "#/components/schemas/Caller"
      required: [token]
      properties: {token: {type: string}}
    AuditEntry:
      type: object
      required: [id, at, token, peer, method, path, target, status]
      properties:
        id: {type: integer}
        at: {type: string, format: date-time}
        token: {type: string, description: Its name.}
        peer: {type: string, description: An IP address.}
        method: {type: string}
        path: {type: string}
        target: {type: [string, "null"], description: "The state that was asked for, or the name of what is created."}
        status: {type: integer, description: 0 if the change was made and the answer is not known.}
    Error:
      type: object
      required: [error]
      properties:
        code: {type: integer, description: The status. A 401 has it in `error` instead.}
        title: {type: string, description: The status's name. A 401 lacks it.}
        error:
          type: object
          required: [message]
          properties:
            message: {type: string, description: For people.}
            code: {type: integer}
            diagnostics: {type: array, maxItems: 0, description: Only Heat's routes fill it.}
            plan: {type: "null", description: Only Heat's routes fill it.}

    Name: {type: string, pattern: "^[A-Za-z0-9][A-Za-z0-9._~-]*$", maxLength: 255}
    Mac: {type: string, pattern: "^[0-9a-f]{2}(:[0-9a-f]{2}){5}$"}
    Address: {type: string, format: ipv4}
    Cidr: {type: string, pattern: "^[0-9.]+/[0-9]+$", examples: [192.0.2.0/24]}
    Time: {type: string, format: date-time}
    Percent:
      description: How much of the image is written, while it is being written.
      type: [integer, "null"]
      minimum: 0
      maximum: 100
    ProvisionState:
      type: string
      enum: [enroll, verifying, manageable, inspecting, inspect wait, inspect failed, cleaning, clean wait,
             clean failed, available, deploying, wait call-back, deploy failed, adopting, adopt failed, active,
             rescuing, rescue wait, rescue, rescue failed, unrescuing, unrescue failed, deleting, error]

    Fleet:
      type: object
      required: [cursor, complete, nodes]
      properties:
        cursor: {type: string}
        complete:
          type: boolean
          description: Whether `nodes` is the whole fleet, as it is at first and after a deletion or a restart.
        nodes: {type: array, items: {$ref: "#/components/schemas/FleetNode"}}
    FleetNode:
      type: object
      required: [uuid, name, state, since, power, working, stage, percent, error, maintenance, protected, stack,
                 rack, address, macs, bmc, cpus, memory_mb, local_gb, description]
      properties:
        uuid: {type: string, format: uuid}
        name: {type: string, description: "The UUID, if it has no name."}
        state: {$ref: "#/components/schemas/ProvisionState"}
        since: {$ref: "#/components/schemas/Time", description: When it came to this state.}
        power: {type: [string, "null"], enum: ["on", "off", null]}
        working: {type: boolean, description: Whether its state or its power is changing.}
        stage: {type: [string, "null"], description: "A few words for people, while it works."}
        percent: {$ref: "#/components/schemas/Percent"}
        error: {type: [string, "null"]}
        maintenance: {type: boolean}
        protected: {type: boolean}
        stack: {type: [string, "null"], format: uuid}
        rack: {type: [string, "null"]}
        address: {type: [string, "null"], format: ipv4, description: On ctlplane.}
        macs: {type: array, items: {$ref: "#/components/schemas/Mac"}}
        bmc: {type: [string, "null"], description: Its URL.}
        cpus: {type: [integer, "null"]}
        memory_mb: {type: [integer, "null"]}
        local_gb: {type: [integer, "null"]}
        description: {type: [string, "null"]}

    NodeList:
      description: The shape that `baremetal create` reads.
      type: object
      required: [nodes]
      properties:
        nodes:
          type: array
          items:
            description: A node's settings, under Ironic's names. Empty ones are left out.
            type: object
            required: [uuid, driver]
            properties: {uuid: {type: string, format: uuid}, name: {type: string}, driver: {type: string}}
            additionalProperties: true
    ImportReport:
      type: object
      required: [applied, nodes, skipped, warnings, problems]
      properties:
        applied: {type: boolean, description: False for a dry run.}
        nodes: {type: array, items: {$ref: "#/components/schemas/ImportedNode"}, description: In the file's order.}
        skipped:
          description: Nodes of a kind that cannot be driven.
          type: array
          items: {$ref: "#/components/schemas/Note", required: [name], properties: {name: {type: [string, "null"]}}}
        warnings: {type: array, items: {$ref: "#/components/schemas/Note"}}
        problems: {type: array, items: {$ref: "#/components/schemas/Note"}, description: Any one stops the import.}
    ImportedNode:
      description: A node as it is after the import.
      type: object
      required: [line, action, uuid, name, provision_state, macs, bmc, changes]
      properties:
        line: {type: integer}
        action: {type: string, enum: [add, change, keep]}
        uuid: {type: [string, "null"], format: uuid, description: Null for a node that is yet to be added.}
        name: {type: [string, "null"]}
        provision_state: {$ref: "#/components/schemas/ProvisionState"}
        macs: {type: array, items: {$ref: "#/components/schemas/Mac"}}
        bmc:
          type: [object, "null"]
          required: [protocol, address, port, user, url]
          properties:
            protocol: {type: string, enum: [ipmi, redfish]}
            address: {type: string}
            port: {type: integer}
            user: {type: [string, "null"]}
            url: {type: string}
        changes:
          type: array
          items:
            description: Values are given as text, and a secret as `******`.
            type: object
            required: [field, from, to]
            properties:
              field: {type: string, examples: [properties.cpus]}
              from: {type: [string, "null"]}
              to: {type: [string, "null"]}
    Note:
      type: object
      required: [line, message]
      properties: {line: {type: integer}, message: {type: string}}

    Diagnosis:
      description: Its texts are clauses in lower case, without a full stop.
      type: object
      required: [node, verdict, cause, summary, advice]
      properties:
        node: {type: string, description: "Its name, or else its UUID."}
        verdict: {type: string, enum: [fine, working, stopped]}
        cause: {$ref: "#/components/schemas/Cause", description: "While it works, what it will be if no more happens."}
        summary: {type: string}
        advice: {type: [string, "null"]}
    Cause:
      type: [string, "null"]
      enum: [no_server, bmc_silent, login_refused, bmc_failed, override_ignored, no_dhcp, unknown_mac, dhcp_unanswered,
             offer_not_taken, no_loader, no_script, no_iso, no_kernel, no_agent, wrong_machine, no_disk,
             write_failed, agent_silent, agent_failed, aborted, no_metadata, no_signal, signalled_failure, null]
    Operation:
      description: A deploy lasts until its system's first signal or, without one, its first poll.
      type: object
      required: [name, started_at, ended_at, outcome, phases]
      properties:
        name: {type: string, examples: [deploy]}
        started_at: {$ref: "#/components/schemas/Time"}
        ended_at: {type: [string, "null"], format: date-time}
        outcome: {type: string, enum: [running, done, failed]}
        phases:
          type: array
          items:
            type: object
            required: [name, started_at, seconds]
            properties:
              name: {type: string, examples: [kernel download]}
              started_at: {$ref: "#/components/schemas/Time"}
              seconds: {type: number}
    Event:
      type: object
      required: [id, at, node, mac, kind, severity, message, mark, cause]
      properties:
        id: {type: integer, description: Rises with each event.}
        at: {$ref: "#/components/schemas/Time"}
        node: {type: string, format: uuid}
        mac: {anyOf: [{$ref: "#/components/schemas/Mac"}, {type: "null"}]}
        kind: {$ref: "#/components/schemas/EventKind"}
        severity: {type: string, enum: [info, warning, error]}
        message: {type: string}
        mark: {$ref: "#/components/schemas/Mark"}
        cause: {$ref: "#/components/schemas/Cause"}
    EventKind:
      type: string
      enum: [operation, state, step, power, bmc, dhcp_offer, dhcp_ack, dhcp_nak, dhcp_ignored,
             router_advertisement, tftp, boot_script, boot_file, agent, agent_log, console, metadata, signal]
    Mark:
      description: The point in an operation that an event stands for.
      type: [string, "null"]
      enum: [began, done, failed, queued, fetching_image, asking_bmc, powering_off, netbooting, booting_disk, starting_system, system_dhcp, powered_on, directed, offered, leased, loader, script, iso, kernel, ramdisk, registered, null]

    Hardware:
      type: object
      required: [identity, architecture, cpus, memory_mb, boot_mode, nics, disks, vendor, product, cpu_model]
      properties:
        identity:
          type: object
          required: [serial, uuid]
          properties: {serial: {type: [string, "null"]}, uuid: {type: [string, "null"], format: uuid}}
        architecture: {type: string, examples: [x86_64]}
        cpus: {type: integer}
        memory_mb: {type: integer}
        boot_mode: {type: string, enum: [bios, uefi]}
        nics: {type: array, items: {$ref: "#/components/schemas/Nic"}}
        disks: {type: array, items: {$ref: "#/components/schemas/Disk"}}
        vendor: {type: [string, "null"]}
        product: {type: [string, "null"]}
        cpu_model: {type: [string, "null"]}
    Nic:
      type: object
      required: [name, mac, driver, link, neighbour]
      properties:
        name: {type: string}
        mac: {$ref: "#/components/schemas/Mac"}
        driver: {type: [string, "null"]}
        link: {type: [boolean, "null"], description: Known only while the interface is up.}
        neighbour:
          description: The switch port, as it describes itself by LLDP.
          type: [object, "null"]
          required: [chassis, port, system_name, port_description, vlan]
          properties:
            chassis: {type: string}
            port: {type: string}
            system_name: {type: [string, "null"]}
            port_description: {type: [string, "null"]}
            vlan: {type: [integer, "null"], description: That of untagged frames.}
    Disk:
      type: object
      required: [name, bytes, sector_size, rotational, model, serial, wwn, vendor, hctl, by_path, transport]
      properties:
        name: {type: string, description: Its path in that boot., examples: [/dev/sda]}
        bytes: {type: integer}
        sector_size: {type: integer}
        rotational: {type: boolean}
        model: {type: [string, "null"]}
        serial: {type: [string, "null"]}
        wwn: {type: [string, "null"]}
        vendor: {type: [string, "null"]}
        hctl: {type: [string, "null"], description: "The SCSI host, channel, target and LUN."}
        by_path: {type: [string, "null"]}
        transport: {type: [string, "null"], examples: [nvme, sata, sas, usb, virtio, fc, iscsi, nvme-of]}

    Health: {type: [string, "null"], enum: [ok, warning, critical, null]}
    Sensor:
      type: object
      required: [name, kind, value, unit, health]
      properties:
        name: {type: string}
        kind: {type: string, enum: [temperature, fan, voltage, current, power, other]}
        value: {type: [number, "null"], description: Null while there is no reading.}
        unit: {type: [string, "null"], examples: [C, RPM, "%", V, A, W]}
        health: {$ref: "#/components/schemas/Health"}
    LogEntry:
      type: object
      required: [id, time, health, message]
      properties:
        id: {type: string}
        time: {type: [string, "null"], format: date-time, description: By the BMC's clock.}
        health: {$ref: "#/components/schemas/Health"}
        message: {type: string}

    Server:
      type: object
      required: [server, status, node, address, image, provision_state, maintenance, retained, stage, percent]
      properties:
        server: {type: string, description: Its path in the stack.}
        status:
          type: string
          enum: [INIT_COMPLETE, CREATE_IN_PROGRESS, CREATE_COMPLETE, CREATE_FAILED, UPDATE_IN_PROGRESS,
                 UPDATE_COMPLETE, UPDATE_FAILED, DELETE_IN_PROGRESS, DELETE_COMPLETE, DELETE_FAILED]
        node: {type: string}
        address: {$ref: "#/components/schemas/Address"}
        image: {type: string}
        provision_state: {$ref: "#/components/schemas/ProvisionState"}
        maintenance: {type: boolean}
        retained: {type: boolean, description: Whether deleting it leaves its node as it is.}
        stage: {type: string, description: A few words for people.}
        percent: {$ref: "#/components/schemas/Percent"}

    ImageFormat: {type: string, enum: [raw, qcow2]}
    Image:
      type: object
      required: [name, digest, format, bytes, stored_bytes, table, created_at]
      properties:
        name: {$ref: "#/components/schemas/Name"}
        digest: {type: string, pattern: "^[0-9a-f]{64}$", description: The BLAKE3 hash of its manifest.}
        format: {$ref: "#/components/schemas/ImageFormat", description: That which it was imported from.}
        bytes: {type: integer, description: Its size as a disk.}
        stored_bytes: {type: integer}
        table:
          description: Its partition table. Without one, it can only fill a volume.
          type: object
          required: [kind]
          properties:
            kind: {type: string, enum: [gpt, mbr, none]}
            free_entries: {type: integer, description: For `gpt` and `mbr`.}
            sector_size: {type: integer, description: For `gpt`.}
        created_at: {$ref: "#/components/schemas/Time"}

    NewFlavor:
      description: The least that a node must have. Zero and null ask for nothing.
      type: object
      required: [name]
      properties:
        name: {$ref: "#/components/schemas/Name"}
        cpus: {type: integer, minimum: 0}
        memory_mb: {type: integer, minimum: 0}
        disk_gb: {type: integer, minimum: 0}
        ephemeral_gb: {type: integer, minimum: 0, description: The size of a server's ephemeral partition.}
        architecture: {type: [string, "null"]}
        resource_class: {type: [string, "null"]}
        traits: {type: array, items: {type: string}}
        forbidden_traits: {type: array, items: {type: string}}
        capabilities: {type: object, additionalProperties: {type: string}, examples: [{profile: compute}]}
        kexec: {type: boolean, description: Whether its servers may be started without a reboot.}
    Flavor:
      $ref: "#/components/schemas/NewFlavor"
      required: [cpus, memory_mb, disk_gb, ephemeral_gb, architecture, resource_class, traits, forbidden_traits,
                 capabilities, kexec]
    Key:
      type: object
      required: [name, public_key]
      properties:
        name: {$ref: "#/components/schemas/Name"}
        public_key: {type: string, description: One line in OpenSSH's public format.}

    NewNetwork:
      type: object
      required: [name, cidr, pools, dns, ntp, mtu, external]
      properties:
        name: {type: string, description: "A `Name`, unless a stack made it."}
        cidr: {$ref: "#/components/schemas/Cidr"}
        pools: {type: array, items: {$ref: "#/components/schemas/Pool"}}
        gateway: {type: [string, "null"], format: ipv4}
        dns: {type: array, items: {$ref: "#/components/schemas/Address"}}
        ntp: {type: array, items: {$ref: "#/components/schemas/Address"}}
        mtu: {type: integer, minimum: 576, maximum: 65535}
        external: {type: boolean, description: Whether it gives floating addresses.}
        vlan: {type: [integer, "null"], minimum: 1, maximum: 4094, description: Null for untagged frames.}
        physical_network: {type: [string, "null"], description: Null for the wire of ctlplane.}
    Network:
      $ref: "#/components/schemas/NewNetwork"
      required: [gateway, vlan, physical_network]
    ListedNetwork:
      $ref: "#/components/schemas/Network"
      required: [reserved, stack]
      properties:
        reserved: {type: array, items: {$ref: "#/components/schemas/Address"}, description: The addresses in use.}
        stack: {type: [string, "null"], description: The name of the stack that made it.}
        racks:
          description: Subnets behind routers. Only ctlplane can have any.
          type: array
          items:
            type: object
            required: [name, cidr, pool, gateway]
            properties:
              name: {$ref: "#/components/schemas/Name"}
              cidr: {$ref: "#/components/schemas/Cidr"}
              pool: {$ref: "#/components/schemas/Pool"}
              gateway: {$ref: "#/components/schemas/Address"}
    Pool:
      description: The addresses from `start` to `end`, both included.
      type: object
      required: [start, end]
      properties: {start: {$ref: "#/components/schemas/Address"}, end: {$ref: "#/components/schemas/Address"}}
