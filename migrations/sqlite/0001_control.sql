-- Times are milliseconds since the Unix epoch, flags are 0 or 1, and a `body` is JSON.

-- One row. Every transaction of a dispatcher raises `revision`, and fails if another got there first.
CREATE TABLE head (
    revision BIGINT NOT NULL,
    seq BIGINT NOT NULL
);
INSERT INTO head VALUES (0, 0);

CREATE TABLE goal_run (
    id TEXT PRIMARY KEY,
    -- The revision that last changed the goal.
    version BIGINT NOT NULL,
    repo TEXT NOT NULL,
    slug TEXT NOT NULL,
    status TEXT NOT NULL,
    disposition TEXT,
    -- It has an open task or a timer.
    active BIGINT NOT NULL,
    created_at BIGINT NOT NULL,
    finished_at BIGINT,
    body TEXT NOT NULL
);
CREATE INDEX goal_run_created ON goal_run (created_at, id);
CREATE INDEX goal_run_status ON goal_run (status, created_at, id);
CREATE INDEX goal_run_slug ON goal_run (repo, slug);
CREATE INDEX goal_run_active ON goal_run (id) WHERE active = 1;
CREATE INDEX goal_run_open ON goal_run (created_at) WHERE disposition = 'open';

-- What a goal fixed when it was created.
CREATE TABLE goal_frozen (
    goal TEXT PRIMARY KEY,
    request_key TEXT,
    request_hash TEXT,
    -- What a search looks at, in lower case.
    words TEXT NOT NULL,
    body TEXT NOT NULL
);
CREATE UNIQUE INDEX goal_frozen_request ON goal_frozen (request_key) WHERE request_key IS NOT NULL;

CREATE TABLE goal_subtask (
    goal TEXT NOT NULL,
    position BIGINT NOT NULL,
    version BIGINT NOT NULL,
    body TEXT NOT NULL,
    PRIMARY KEY (goal, position)
);

CREATE TABLE task (
    goal TEXT NOT NULL,
    n BIGINT NOT NULL,
    version BIGINT NOT NULL,
    kind TEXT NOT NULL,
    subtask TEXT,
    daemon TEXT,
    open BIGINT NOT NULL,
    body TEXT NOT NULL,
    PRIMARY KEY (goal, n)
);

CREATE TABLE need (
    id TEXT PRIMARY KEY,
    goal TEXT NOT NULL,
    open BIGINT NOT NULL,
    opened_at BIGINT NOT NULL,
    body TEXT NOT NULL
);
CREATE INDEX need_open ON need (goal) WHERE open = 1;

CREATE TABLE event (
    seq INTEGER PRIMARY KEY,
    goal TEXT,
    body TEXT NOT NULL
);
CREATE INDEX event_goal ON event (goal, seq);

-- One row for each agent task that has ended.
CREATE TABLE tally (
    task TEXT PRIMARY KEY,
    -- UTC days since the epoch.
    day BIGINT NOT NULL,
    role TEXT,
    runtime TEXT NOT NULL,
    model TEXT,
    duration_ms BIGINT NOT NULL,
    input_tokens BIGINT NOT NULL,
    cached_tokens BIGINT NOT NULL,
    output_tokens BIGINT NOT NULL,
    cost_micros BIGINT,
    cost_incomplete BIGINT NOT NULL,
    cost_estimated BIGINT NOT NULL,
    -- Set once a first attempt has been judged.
    passed BIGINT
);
CREATE INDEX tally_day ON tally (day);

CREATE TABLE daemon (
    id TEXT PRIMARY KEY,
    version BIGINT NOT NULL,
    -- The server that it is connected to.
    server TEXT,
    seen_at BIGINT NOT NULL,
    body TEXT NOT NULL
);

-- `body` is the projection of the project's roles.
CREATE TABLE project (
    repo TEXT PRIMARY KEY,
    project TEXT NOT NULL,
    body TEXT NOT NULL
);

-- Rows stay after their release, as the audit trail.
CREATE TABLE claim (
    id TEXT PRIMARY KEY,
    project TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    -- When it expires or was released; null while a task holds it.
    ends_at BIGINT,
    body TEXT NOT NULL
);
CREATE INDEX claim_ends ON claim (ends_at);
CREATE INDEX claim_created ON claim (created_at);

CREATE TABLE notice (
    id TEXT PRIMARY KEY,
    dismissed BIGINT NOT NULL,
    created_at BIGINT NOT NULL,
    body TEXT NOT NULL
);
CREATE INDEX notice_shown ON notice (created_at) WHERE dismissed = 0;

-- Notifications that have not been delivered.
CREATE TABLE notification (
    id TEXT PRIMARY KEY,
    -- A digest of the [[notify]] entry.
    notifier TEXT NOT NULL,
    due_at BIGINT NOT NULL,
    tries BIGINT NOT NULL,
    body TEXT NOT NULL
);

CREATE TABLE token (
    name TEXT PRIMARY KEY,
    hash TEXT NOT NULL,
    access TEXT NOT NULL,
    -- The one daemon that may use it.
    daemon TEXT,
    created_at BIGINT NOT NULL,
    revoked_at BIGINT
);
CREATE INDEX token_hash ON token (hash);

-- Join codes, log-in codes and browser sessions. Each is good only while the token that made it is.
CREATE TABLE pass (
    hash TEXT PRIMARY KEY,
    kind TEXT NOT NULL,
    token_hash TEXT NOT NULL,
    expires_at BIGINT NOT NULL
);
