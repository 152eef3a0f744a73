CREATE TABLE conversations (
    id TEXT PRIMARY KEY,
    owner TEXT NOT NULL,
    title TEXT NOT NULL,
    leaf TEXT,                          -- the last message of the branch on show
    settings TEXT NOT NULL DEFAULT '{}',
    updated REAL NOT NULL
);
CREATE INDEX conversations_by_owner ON conversations (owner, updated);

CREATE TABLE messages (
    number INTEGER PRIMARY KEY,         -- orders siblings
    id TEXT NOT NULL UNIQUE,
    conversation TEXT NOT NULL REFERENCES conversations ON DELETE CASCADE,
    parent TEXT REFERENCES messages (id),
    role TEXT NOT NULL,
    parts TEXT NOT NULL,                -- JSON: {"text"} or {"attachment", "view"}, in order
    status TEXT,                        -- this and the rest are for replies
    reply TEXT,                         -- JSON: reasoning, figures, notices
    shown TEXT,                         -- JSON: what the model received; large, so read only on demand
    created REAL NOT NULL
);
CREATE INDEX messages_by_conversation ON messages (conversation);
CREATE INDEX messages_by_parent ON messages (parent);
CREATE INDEX messages_running ON messages (status) WHERE status = 'running';

-- One row for each upload. The bytes are stored once, under their hash.
CREATE TABLE attachments (
    id TEXT PRIMARY KEY,
    owner TEXT NOT NULL,
    sha256 TEXT NOT NULL,
    name TEXT NOT NULL,
    measurements TEXT NOT NULL,
    created REAL NOT NULL
);

CREATE TABLE transcripts (
    sha256 TEXT NOT NULL,
    model TEXT NOT NULL,
    start REAL NOT NULL,
    stop REAL NOT NULL,
    speech TEXT NOT NULL,
    PRIMARY KEY (sha256, model, start, stop)
);
