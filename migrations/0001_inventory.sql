-- One script serves SQLite and PostgreSQL, so columns are BIGINT or TEXT: times are milliseconds since 1970,
-- booleans 0 or 1, and UUIDs and JSON text. Columns named sealed_* hold encrypted JSON.

-- The two databases spell auto-increment differently; `position` columns count from here instead.
CREATE TABLE counter (
    name TEXT PRIMARY KEY,
    value BIGINT NOT NULL
);

-- What belongs to the site rather than to one server, such as its certificate.
CREATE TABLE site (
    name TEXT PRIMARY KEY,
    sealed_value TEXT NOT NULL
);

-- `id` is of the data directory, `run` of the process, and `term` of its unbroken heartbeats: NULL once they end.
CREATE TABLE server (
    name TEXT PRIMARY KEY,
    id TEXT NOT NULL,
    run TEXT NOT NULL,
    term TEXT,
    conductor_groups TEXT NOT NULL,
    started_at BIGINT NOT NULL,
    heartbeat_at BIGINT NOT NULL
);

-- The subject is a node or a stack, so each has one operation at a time.
CREATE TABLE operation (
    subject_id TEXT PRIMARY KEY,
    kind TEXT NOT NULL,
    id TEXT NOT NULL,
    -- A server's term. An operation that replaces another keeps its owner, who has yet to take it.
    owner_id TEXT,
    taken BIGINT NOT NULL,
    epoch BIGINT NOT NULL,
    started_at BIGINT NOT NULL,
    sealed_progress TEXT NOT NULL
);
CREATE INDEX operation_owner ON operation (kind, owner_id);

CREATE TABLE stack (
    id TEXT PRIMARY KEY,
    name TEXT NOT NULL,
    project TEXT NOT NULL,
    description TEXT NOT NULL,
    status TEXT NOT NULL,
    reason TEXT NOT NULL,
    timeout_mins BIGINT,
    tags TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    updated_at BIGINT,
    -- NULL once the stack is deleted; the row stays so that its events can be read.
    sealed_definition TEXT
);
CREATE UNIQUE INDEX stack_name ON stack (name) WHERE sealed_definition IS NOT NULL;

CREATE TABLE resource (
    stack_id TEXT NOT NULL REFERENCES stack (id),
    name TEXT NOT NULL,
    physical_id TEXT NOT NULL UNIQUE,
    -- Set for a server.
    node_id TEXT,
    -- New at each write, so that a copy of a large record can be checked without reading it.
    stamp TEXT NOT NULL,
    sealed_record TEXT NOT NULL,
    PRIMARY KEY (stack_id, name)
);

CREATE TABLE signal (
    stack_id TEXT NOT NULL REFERENCES stack (id),
    handle TEXT NOT NULL,
    unique_id TEXT NOT NULL,
    sealed_body TEXT NOT NULL,
    PRIMARY KEY (stack_id, handle, unique_id)
);

CREATE TABLE stack_event (
    position BIGINT PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    stack_id TEXT NOT NULL REFERENCES stack (id),
    at BIGINT NOT NULL,
    resource TEXT NOT NULL,
    physical_id TEXT NOT NULL,
    status TEXT NOT NULL,
    reason TEXT NOT NULL
);
CREATE INDEX stack_event_stack ON stack_event (stack_id, position);

CREATE TABLE node (
    id TEXT PRIMARY KEY,
    position BIGINT NOT NULL UNIQUE,
    -- These two repeat parts of the settings, to keep them unique.
    name TEXT UNIQUE,
    bmc TEXT UNIQUE,
    -- Repeats a part of the settings, for claiming operations.
    conductor_group TEXT NOT NULL,
    sealed_settings TEXT NOT NULL,
    state TEXT NOT NULL,
    target_state TEXT,
    power TEXT,
    target_power TEXT,
    last_error TEXT,
    fault TEXT,
    protected BIGINT NOT NULL,
    protected_reason TEXT,
    maintenance BIGINT NOT NULL,
    maintenance_reason TEXT,
    instance_id TEXT,
    stack_id TEXT REFERENCES stack (id),
    next_boot TEXT NOT NULL,
    media TEXT,
    findings TEXT NOT NULL,
    hardware TEXT,
    layout TEXT,
    created_at BIGINT NOT NULL,
    updated_at BIGINT,
    provision_updated_at BIGINT
);
CREATE INDEX node_stack ON node (stack_id);
CREATE INDEX node_instance ON node (instance_id);

-- On PostgreSQL, the last change to each node, its deletion included, for the other servers to follow.
CREATE TABLE node_change (
    node_id TEXT PRIMARY KEY,
    position BIGINT NOT NULL
);
CREATE INDEX node_change_position ON node_change (position);

CREATE TABLE port (
    id TEXT PRIMARY KEY,
    position BIGINT NOT NULL,
    node_id TEXT NOT NULL REFERENCES node (id) ON DELETE CASCADE,
    mac TEXT NOT NULL UNIQUE,
    pxe_enabled BIGINT NOT NULL,
    physical_network TEXT,
    group_id TEXT,
    -- Repeats a part of the labels, to keep it unique.
    name TEXT UNIQUE,
    labels TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    updated_at BIGINT
);
CREATE INDEX port_node ON port (node_id);

-- The same code reads these three, so they have the same columns.
CREATE TABLE portgroup (
    id TEXT PRIMARY KEY,
    position BIGINT NOT NULL,
    name TEXT UNIQUE,
    node_id TEXT REFERENCES node (id) ON DELETE CASCADE,
    created_at BIGINT NOT NULL,
    updated_at BIGINT,
    body TEXT NOT NULL
);
CREATE INDEX portgroup_node ON portgroup (node_id);

CREATE TABLE allocation (
    id TEXT PRIMARY KEY,
    position BIGINT NOT NULL,
    name TEXT UNIQUE,
    node_id TEXT REFERENCES node (id) ON DELETE CASCADE,
    created_at BIGINT NOT NULL,
    updated_at BIGINT,
    body TEXT NOT NULL
);
CREATE UNIQUE INDEX allocation_node ON allocation (node_id);

CREATE TABLE chassis (
    id TEXT PRIMARY KEY,
    position BIGINT NOT NULL,
    name TEXT UNIQUE,
    node_id TEXT,
    created_at BIGINT NOT NULL,
    updated_at BIGINT,
    body TEXT NOT NULL
);

-- What the serial console showed during the node's last deploy.
CREATE TABLE console (
    node_id TEXT PRIMARY KEY REFERENCES node (id) ON DELETE CASCADE,
    recorded_at BIGINT NOT NULL,
    sealed_text TEXT NOT NULL
);

CREATE TABLE network (
    name TEXT PRIMARY KEY,
    body TEXT NOT NULL
);

-- The networks and subnets that stacks make. Their own names may repeat, so `name` holds an id.
CREATE TABLE net (
    name TEXT PRIMARY KEY,
    body TEXT NOT NULL
);

CREATE TABLE subnet (
    name TEXT PRIMARY KEY,
    body TEXT NOT NULL
);

-- `network` is the name of a network or of a subnet. The holder is a node or a stack.
CREATE TABLE address (
    network TEXT NOT NULL,
    address BIGINT NOT NULL,
    node_id TEXT REFERENCES node (id) ON DELETE CASCADE,
    stack_id TEXT REFERENCES stack (id),
    PRIMARY KEY (network, address),
    CHECK ((node_id IS NULL) <> (stack_id IS NULL))
);
CREATE INDEX address_node ON address (node_id, network);

CREATE TABLE image (
    name TEXT PRIMARY KEY,
    body TEXT NOT NULL
);

CREATE TABLE keypair (
    name TEXT PRIMARY KEY,
    body TEXT NOT NULL
);

CREATE TABLE flavor (
    name TEXT PRIMARY KEY,
    body TEXT NOT NULL
);
INSERT INTO flavor (name, body) VALUES ('baremetal', '{"name":"baremetal","resource_class":"baremetal"}');

-- No foreign key: an event may name a MAC that has no node, or arrive after its node has gone.
CREATE TABLE event (
    position BIGINT PRIMARY KEY,
    at BIGINT NOT NULL,
    node_id TEXT,
    mac TEXT,
    kind TEXT NOT NULL,
    severity TEXT NOT NULL,
    message TEXT NOT NULL,
    mark TEXT,
    cause TEXT
);
CREATE INDEX event_node ON event (node_id, position);

-- `hash` is the BLAKE3 of the token's secret.
CREATE TABLE token (
    name TEXT PRIMARY KEY,
    hash TEXT NOT NULL UNIQUE,
    role TEXT NOT NULL,
    created_at BIGINT NOT NULL
);

-- No foreign key: an entry outlives its token.
CREATE TABLE audit (
    position BIGINT PRIMARY KEY,
    at BIGINT NOT NULL,
    token TEXT NOT NULL,
    peer TEXT NOT NULL,
    method TEXT NOT NULL,
    path TEXT NOT NULL,
    target TEXT,
    status BIGINT NOT NULL
);
CREATE INDEX audit_token ON audit (token, position);
