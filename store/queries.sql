-- name: add_conversation
INSERT INTO conversations (id, owner, title, updated) VALUES (:id, :owner, :title, :now);

-- name: conversation
SELECT id, title, leaf, settings FROM conversations WHERE id = :id AND owner = :owner;

-- name: recent_conversations
SELECT id, title, leaf, settings FROM conversations WHERE owner = :owner ORDER BY updated DESC LIMIT :count;

-- name: touch_conversation
UPDATE conversations SET leaf = :leaf, settings = :settings, updated = :now WHERE id = :id;

-- name: set_leaf
UPDATE conversations SET leaf = :leaf WHERE id = :id;

-- name: add_message
INSERT INTO messages (id, conversation, parent, role, parts, status, reply, shown, created)
VALUES (:id, :conversation, :parent, :role, :parts, :status, :reply,
        (SELECT shown FROM messages WHERE id = :copy_of), :now);

-- name: messages
SELECT id, parent, role, parts, status, reply FROM messages WHERE conversation = :conversation ORDER BY number;

-- name: save_reply
UPDATE messages SET parts = :parts, status = :status, reply = :reply WHERE id = :id;

-- name: save_shown
UPDATE messages SET shown = :shown WHERE id = :id;

-- name: shown
SELECT shown FROM messages WHERE id = :id;

-- name: mark_interrupted
UPDATE messages SET status = 'interrupted' WHERE status = 'running';

-- name: add_attachment
INSERT INTO attachments (id, owner, sha256, name, measurements, created)
VALUES (:id, :owner, :sha256, :name, :measurements, :now);

-- name: attachment
SELECT id, sha256, name, measurements FROM attachments WHERE id = :id AND owner = :owner;

-- name: transcript
SELECT speech FROM transcripts WHERE sha256 = :sha256 AND model = :model AND start = :start AND stop = :stop;

-- name: add_transcript
INSERT OR REPLACE INTO transcripts VALUES (:sha256, :model, :start, :stop, :speech);

-- name: batch
SELECT prompt, json_schema FROM batches WHERE owner = :owner;

-- name: set_batch
INSERT OR REPLACE INTO batches VALUES (:owner, :prompt, :json_schema);

-- name: batch_rows
SELECT r.number, r.attachment, r.name, r.record, r.changed, json_extract(a.measurements, '$.kind') AS kind
FROM batch_rows AS r LEFT JOIN attachments AS a ON a.id = r.attachment
WHERE r.owner = :owner AND r.changed >= :since ORDER BY r.number;

-- name: count_batch_rows
SELECT count(*) AS count, count(record) AS done FROM batch_rows WHERE owner = :owner;

-- name: add_batch_row
INSERT INTO batch_rows (owner, attachment, name, record, changed) VALUES (:owner, :attachment, :name, :record, :now);

-- name: set_batch_record
UPDATE batch_rows SET record = :record, changed = :now WHERE number = :number;

-- name: clear_batch
DELETE FROM batch_rows WHERE owner = :owner;
