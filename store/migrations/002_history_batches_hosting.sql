-- file_size() and searchable() are Python functions, which only migrations use. See database.py.

ALTER TABLE conversations ADD COLUMN pinned INTEGER NOT NULL DEFAULT 0;
ALTER TABLE conversations ADD COLUMN opened REAL NOT NULL DEFAULT 0;
ALTER TABLE conversations ADD COLUMN expires REAL;                      -- NULL for never
ALTER TABLE conversations ADD COLUMN size INTEGER NOT NULL DEFAULT 0;   -- of its text, kept by the triggers below
ALTER TABLE attachments ADD COLUMN size INTEGER NOT NULL DEFAULT 0;
CREATE INDEX conversations_expiring ON conversations (expires) WHERE expires IS NOT NULL;
CREATE INDEX attachments_by_owner ON attachments (owner, size);
CREATE INDEX attachments_by_hash ON attachments (sha256);

UPDATE attachments SET size = file_size(sha256);
UPDATE conversations SET
    opened = updated,
    size = (SELECT total(length(parts) + ifnull(length(reply), 0) + ifnull(length(shown), 0))
            FROM messages WHERE conversation = conversations.id),
    settings = json_set(settings, '$.model',
                        ifnull((SELECT json_extract(reply, '$.model') FROM messages WHERE id = leaf), ''));

CREATE TRIGGER message_added AFTER INSERT ON messages BEGIN
    UPDATE conversations SET size = size + length(new.parts) + ifnull(length(new.reply), 0) + ifnull(length(new.shown), 0)
    WHERE id = new.conversation;
END;
CREATE TRIGGER reply_saved AFTER UPDATE OF parts, reply ON messages BEGIN
    UPDATE conversations SET size = size + length(new.parts) + length(new.reply) - length(old.parts) - length(old.reply)
    WHERE id = new.conversation;
END;
CREATE TRIGGER shown_saved AFTER UPDATE OF shown ON messages BEGIN
    UPDATE conversations SET size = size + length(new.shown) - ifnull(length(old.shown), 0) WHERE id = new.conversation;
END;

-- Which conversations use an upload. One that none uses is removed.
CREATE TABLE conversation_files (
    conversation TEXT NOT NULL REFERENCES conversations ON DELETE CASCADE,
    attachment TEXT NOT NULL REFERENCES attachments,
    UNIQUE (conversation, attachment)
);
CREATE INDEX conversation_files_by_attachment ON conversation_files (attachment);
INSERT OR IGNORE INTO conversation_files
SELECT conversation, json_extract(part.value, '$.attachment') FROM messages, json_each(parts) AS part
WHERE json_extract(part.value, '$.attachment') IS NOT NULL ORDER BY number, part.key;

-- A message's text and file names, under its number. Emoji (So) count as words.
CREATE VIRTUAL TABLE search USING fts5(words, tokenize = "unicode61 remove_diacritics 2 categories 'L* N* Co So'");
INSERT INTO search (rowid, words)
SELECT number, searchable((
    SELECT group_concat(ifnull(json_extract(part.value, '$.text'), attachments.name), ' ')
    FROM json_each(parts) AS part LEFT JOIN attachments ON attachments.id = json_extract(part.value, '$.attachment')
)) FROM messages;
CREATE TRIGGER message_removed AFTER DELETE ON messages BEGIN
    DELETE FROM search WHERE rowid = old.number;
END;

CREATE TABLE presets (
    owner TEXT NOT NULL,
    name TEXT NOT NULL COLLATE NOCASE,
    prompt TEXT NOT NULL,
    json_schema TEXT NOT NULL,
    expires REAL,
    PRIMARY KEY (owner, name)
);

-- A read-only link shows the branch that ends at `leaf`, and nothing that was added later.
CREATE TABLE published (
    token TEXT PRIMARY KEY,
    conversation TEXT NOT NULL UNIQUE REFERENCES conversations ON DELETE CASCADE,
    leaf TEXT NOT NULL
);

-- Each owner has one table of files on the Batch tab.
CREATE TABLE batches (
    owner TEXT PRIMARY KEY,
    prompt TEXT NOT NULL,
    json_schema TEXT NOT NULL
);

CREATE TABLE batch_rows (
    number INTEGER PRIMARY KEY AUTOINCREMENT,   -- never reused, so a late answer cannot land on another row
    owner TEXT NOT NULL,
    attachment TEXT REFERENCES attachments,     -- NULL for a file that was refused
    name TEXT NOT NULL,
    record TEXT,                                -- JSON: the line of `peekchat batch`
    expires REAL,
    changed REAL NOT NULL
);
CREATE INDEX batch_rows_by_owner ON batch_rows (owner);
CREATE INDEX batch_rows_by_attachment ON batch_rows (attachment);
