-- name: add_message
INSERT INTO messages (id, conversation, parent, role, parts, status, reply, created, writer)
VALUES (:id, :conversation, :parent, :role, :parts, :status, :reply, ifnull(:created, :now), :writer);

-- name: messages
SELECT id, parent, parts, status, reply, created, writer FROM messages WHERE conversation = :conversation ORDER BY number;

-- name: count_messages
SELECT count(*) AS count FROM messages WHERE conversation = :conversation;

-- name: save_reply
UPDATE messages SET parts = :parts, status = :status, reply = :reply WHERE id = :id;

-- name: index_message
INSERT OR REPLACE INTO search (rowid, words) SELECT number, :words FROM messages WHERE id = :id;

-- name: note_use
INSERT OR IGNORE INTO conversation_files SELECT conversation, :attachment FROM messages WHERE id = :id;

-- name: save_shown
INSERT INTO shown SELECT id, :base, :delta FROM messages WHERE id = :reply
ON CONFLICT (reply) DO UPDATE SET base = :base, delta = :delta;

-- name: shown
SELECT base, delta FROM shown WHERE reply = :reply;

-- name: base_for_shown
-- The newest earlier reply to any question on this one's branch, of the same model if there is one.
WITH RECURSIVE branch (id) AS (
    SELECT parent FROM messages WHERE id = :id
    UNION ALL
    SELECT parent FROM messages JOIN branch USING (id)
)
SELECT other.id FROM branch CROSS JOIN messages AS other ON other.parent = branch.id
JOIN shown ON shown.reply = other.id
JOIN messages AS own ON own.id = :id AND other.number < own.number
ORDER BY json_extract(other.reply, '$.model') = json_extract(own.reply, '$.model') DESC, other.number DESC LIMIT 1;

-- name: save_probabilities
INSERT INTO probabilities SELECT id, :tokens FROM messages WHERE id = :reply
ON CONFLICT (reply) DO UPDATE SET tokens = :tokens WHERE tokens != :tokens;

-- name: probabilities
SELECT tokens FROM probabilities WHERE reply = :reply;

-- name: running_replies
SELECT conversation, writer FROM messages WHERE status = 'running';

-- name: mark_interrupted
UPDATE messages SET status = 'interrupted' WHERE status = 'running' AND writer = :writer;
