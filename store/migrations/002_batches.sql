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
    changed REAL NOT NULL
);
CREATE INDEX batch_rows_by_owner ON batch_rows (owner);
CREATE INDEX batch_rows_by_attachment ON batch_rows (attachment);
